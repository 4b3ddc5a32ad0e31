package server

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/stokefn/stoke/internal/retry"
)

// maxPause limits how long a drain takes if the sockets stay open for another server, because new clients wait meanwhile.
const maxPause = 10 * time.Second

// A service takes requests or events.
type service interface {
	// serve blocks until the service has been drained, or has failed.
	serve() error
	// drainWhileAccepting waits for the work in progress until ctx ends, and refuses no client meanwhile.
	// It is called before drain, if the sockets stay open for another server.
	drainWhileAccepting(ctx context.Context)
	// drain stops taking work, and waits for the work in progress until ctx ends.
	drain(ctx context.Context)
}

// A frontend is the services of one role.
type frontend struct {
	services []service
	// last are drained after the other services, because their work in progress may need them.
	last []service
	// afterStart is called once the services run. beforeDrain is called before they are drained, unless afterStart has failed.
	// Both may be nil.
	afterStart, beforeDrain func() error
	// drainDelay is how long the services keep running after beforeDrain.
	drainDelay time.Duration
	// socketsStayOpen, if set, reports whether the sockets will stay open for another server.
	socketsStayOpen func() bool
}

// serve runs the services until ctx ends or one of them fails, and then drains them.
// The drain ends after --drain-timeout, or when drainLimit ends.
func (f frontend) serve(ctx, drainLimit context.Context, config *Config) error {
	group, serving := errgroup.WithContext(ctx)
	for _, s := range slices.Concat(f.services, f.last) {
		group.Go(s.serve)
	}
	startErr := callIfSet(f.afterStart)
	var drainErr error
	if startErr == nil {
		<-serving.Done()
		config.Log.Info("draining")
		drainErr = callIfSet(f.beforeDrain)
	}
	retry.Sleep(drainLimit, f.drainDelay)
	streamTimer := time.AfterFunc(config.StreamDrainTimeout, config.endStreams)
	defer streamTimer.Stop()

	timeout := config.DrainTimeout
	if f.socketsStayOpen != nil && f.socketsStayOpen() {
		// Long requests finish while the server still accepts connections, so that new clients do not wait for them.
		finishing, cancel := context.WithTimeout(drainLimit, timeout)
		defer cancel()
		callAll(finishing, f.services, service.drainWhileAccepting)
		timeout = min(timeout, maxPause)
	}
	draining, cancel := context.WithTimeout(drainLimit, timeout)
	defer cancel()
	callAll(draining, f.services, service.drain)
	callAll(draining, f.last, service.drain)
	return errors.Join(startErr, drainErr, group.Wait())
}

// callAll calls a method of all services at once, and waits for the calls.
func callAll(ctx context.Context, services []service, method func(service, context.Context)) {
	var calls sync.WaitGroup
	for _, s := range services {
		calls.Go(func() { method(s, ctx) })
	}
	calls.Wait()
}

func callIfSet(hook func() error) error {
	if hook == nil {
		return nil
	}
	return hook()
}
