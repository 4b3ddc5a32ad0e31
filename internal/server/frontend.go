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

const (
	// maxPause limits how long a drain takes if the sockets stay open for another server, because new clients wait meanwhile.
	maxPause = 5 * time.Second
	// quickRound is how soon all requests in flight must finish, for the server to expect the same of the next ones. It is over idleGrace.
	quickRound = idleGrace + 500*time.Millisecond
)

// A service takes requests or events.
type service interface {
	// serve blocks until the service has been drained, or has failed.
	serve() error
	// awaitCurrentWork waits for the work that is in progress at the call, until ctx ends. It refuses no client meanwhile.
	// If skipsStreams is set, it does not wait for responses of unknown length.
	awaitCurrentWork(ctx context.Context, skipsStreams bool)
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
	// afterAbort, if set, is called if requests were aborted while clients wait for that other server.
	afterAbort func()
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
	if f.socketsStayOpen != nil && f.socketsStayOpen() {
		f.drainForNextServer(drainLimit, config)
	} else {
		streamTimer := time.AfterFunc(config.StreamDrainTimeout, config.endStreams)
		defer streamTimer.Stop()
		f.drain(drainLimit, config.DrainTimeout)
	}
	return errors.Join(startErr, drainErr, group.Wait())
}

// drain drains the services, and reports whether they finished within a timeout.
func (f frontend) drain(ctx context.Context, timeout time.Duration) bool {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	callAll(f.services, func(s service) { s.drain(ctx) })
	callAll(f.last, func(s service) { s.drain(ctx) })
	return ctx.Err() == nil
}

// drainForNextServer is a drain during which new clients wait instead of being refused.
// To keep their wait short, the server goes on accepting connections until slow requests and streams have ended.
func (f frontend) drainForNextServer(ctx context.Context, config *Config) {
	streamsEndAt := time.Now().Add(config.StreamDrainTimeout)
	accepting, cancel := context.WithTimeout(ctx, config.DrainTimeout)
	defer cancel()
	// Streams are left alone at first. Ending them also ends each new stream, which must not go on for as long as a slow request may take.
	f.awaitQuickRound(accepting, true)
	streamTimer := time.AfterFunc(time.Until(streamsEndAt), config.endStreams)
	defer streamTimer.Stop()
	f.awaitQuickRound(accepting, false)

	pause := maxPause
	if accepting.Err() != nil {
		pause = quickRound // slow requests have had their time
	}
	if !f.drain(ctx, min(config.DrainTimeout, pause)) && f.afterAbort != nil {
		f.afterAbort()
	}
}

// awaitQuickRound waits for the work in progress. If that took long, it does so again, because slow requests may have arrived meanwhile.
func (f frontend) awaitQuickRound(ctx context.Context, skipsStreams bool) {
	for ctx.Err() == nil {
		began := time.Now()
		callAll(f.services, func(s service) { s.awaitCurrentWork(ctx, skipsStreams) })
		if time.Since(began) < quickRound {
			return
		}
	}
}

// callAll calls a function for all services at once, and waits for the calls.
func callAll(services []service, call func(service)) {
	var calls sync.WaitGroup
	for _, s := range services {
		calls.Go(func() { call(s) })
	}
	calls.Wait()
}

func callIfSet(hook func() error) error {
	if hook == nil {
		return nil
	}
	return hook()
}
