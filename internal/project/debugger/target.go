package debugger

import (
	"context"
	"errors"
	"slices"
	"time"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/client"
	"github.com/stokefn/stoke/internal/retry"
)

// instanceTimeout is how long the proxy waits for a function to have an instance with a debugger.
// It is longer than the pool's longest pause before it replaces an instance that crashed.
const instanceTimeout = 20 * time.Second

// pollBackoff gives the pauses between the checks of a condition that the proxy waits for.
var pollBackoff = retry.Backoff{First: 5 * time.Millisecond, Max: 200 * time.Millisecond}

var errNoInstance = errors.New("no instance of the function has opened a debugger; the function's log may say why")

// A target is a function that is being debugged.
type target struct {
	client              *client.Client
	instances           *registry
	namespace, function string
	// source is the absolute path of the user's file or directory.
	source string
}

// An instance is a running instance of a target, with an open debugger.
type instance struct {
	announcement
	paths pathMapping
}

// awaitInstance returns the instance that serves the function. It waits if the function is between two instances.
func (t *target) awaitInstance(ctx context.Context) (instance, error) {
	ctx, cancel := context.WithTimeout(ctx, instanceTimeout)
	defer cancel()
	backoff := pollBackoff
	for {
		name, err := t.servingInstanceName(ctx)
		if err != nil {
			return instance{}, err
		}
		announced, found := t.instances.find(name)
		if found && announced.Error != "" {
			return instance{}, errors.New(announced.Error)
		}
		if found {
			return instance{announced, newPathMapping(t.source, announced)}, nil
		}
		if !backoff.Wait(ctx) {
			return instance{}, errNoInstance
		}
	}
}

// servingInstanceName returns the name of the newest ready instance of the serving version, or "" if there is no such instance.
func (t *target) servingInstanceName(ctx context.Context) (string, error) {
	fn, err := t.client.Functions(t.namespace).Get(ctx, t.function)
	if err != nil {
		return "", err
	}
	listed, err := t.client.Instances(ctx, t.namespace, client.InstanceOptions{Function: t.function})
	if err != nil {
		return "", err
	}
	for _, candidate := range slices.Backward(listed) {
		if candidate.Version == fn.Status.Version && candidate.State == v1.InstanceReady {
			return candidate.Name, nil
		}
	}
	return "", nil
}
