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

// maxRestartDrain limits how long a restart waits for requests while it accepts no connections, because new clients wait meanwhile.
const maxRestartDrain = 10 * time.Second

// A service takes requests or events.
type service interface {
	// serve blocks until the service has been drained, or has failed.
	serve() error
	// finishCurrentWork waits for the work in progress until ctx ends, and refuses no client meanwhile. A restart calls it before drain.
	finishCurrentWork(ctx context.Context)
	// drain stops taking work, and waits for the work in progress until ctx ends.
	drain(ctx context.Context)
}

// A frontend is the services of one role.
type frontend struct {
	services []service
	// last are drained after the other services, because their work in progress may need them.
	last []service
	// afterStart is called once the services run. beforeDrain is called when they are about to be drained. Both may be nil.
	afterStart, beforeDrain func() error
	// drainDelay is how long the services keep running after beforeDrain.
	drainDelay time.Duration
	// isRestart, if set, reports whether the sockets will stay open for another server.
	isRestart func() bool
}

// serve runs the services until ctx ends or one of them fails, and then drains them.
// The drain ends after --drain-timeout, or when drainLimit ends.
func (f frontend) serve(ctx, drainLimit context.Context, config *Config) error {
	group, serving := errgroup.WithContext(ctx)
	for _, s := range slices.Concat(f.services, f.last) {
		group.Go(s.serve)
	}
	startErr := callIfSet(f.afterStart)
	if startErr == nil {
		<-serving.Done()
	}

	config.Log.Info("draining")
	drainErr := callIfSet(f.beforeDrain)
	retry.Sleep(drainLimit, f.drainDelay)
	streamTimer := time.AfterFunc(config.StreamDrainTimeout, config.endStreams)
	defer streamTimer.Stop()

	timeout := config.DrainTimeout
	if f.isRestart != nil && f.isRestart() {
		// Long requests finish while the server still accepts connections, so that new clients do not wait for them.
		finishing, cancel := context.WithTimeout(drainLimit, timeout)
		defer cancel()
		callAll(finishing, f.services, service.finishCurrentWork)
		timeout = min(timeout, maxRestartDrain)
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
