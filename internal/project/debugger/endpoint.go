package debugger

import (
	"context"
	"errors"
	"net"
	"sync"
	"sync/atomic"

	"github.com/stokefn/stoke/runtimes"
)

// An endpoint is the fixed address of one function's debugger, with the editors that are connected there.
type endpoint struct {
	listener net.Listener
	target   atomic.Pointer[target]
	stop     context.CancelFunc
	running  sync.WaitGroup

	mu       sync.Mutex
	sessions map[*session]bool
}

// A session is the connection of one editor to an endpoint. The endpoint's mutex guards its fields.
type session struct {
	// instance is the name of the instance that the editor was last connected to.
	instance string
	// leaveInstance disconnects the editor from that instance.
	leaveInstance context.CancelFunc
}

func newEndpoint(listener net.Listener, target *target, protocol runtimes.DebugProtocol) *endpoint {
	ctx, stop := context.WithCancel(context.Background())
	e := &endpoint{listener: listener, stop: stop, sessions: map[*session]bool{}}
	e.target.Store(target)
	switch protocol {
	case runtimes.InspectorProtocol:
		e.running.Go(func() { serveInspector(ctx, e) })
	case runtimes.AdapterProtocol:
		e.running.Go(func() { serveAdapter(ctx, e) })
	}
	return e
}

// awaitInstance returns the instance that serves the endpoint's function.
func (e *endpoint) awaitInstance(ctx context.Context) (instance, error) {
	return e.target.Load().awaitInstance(ctx)
}

// markConnected records that a session is connected to an instance. leave is called when another instance serves.
func (e *endpoint) markConnected(s *session, to instance, leave context.CancelFunc) {
	e.mu.Lock()
	defer e.mu.Unlock()
	s.instance = to.Instance
	s.leaveInstance = leave
	e.sessions[s] = true
}

func (e *endpoint) markEnded(s *session) {
	e.mu.Lock()
	defer e.mu.Unlock()
	delete(e.sessions, s)
}

// moveSessions disconnects the sessions of every instance but the serving instance.
// It waits until each of those sessions has ended, or has connected to the serving instance.
func (e *endpoint) moveSessions(ctx context.Context) error {
	backoff := pollBackoff
	// The limit leaves time for a session to give up waiting for an instance.
	ctx, cancel := context.WithTimeout(ctx, 2*instanceTimeout)
	defer cancel()
	for {
		serving, err := e.awaitInstance(ctx)
		if err != nil {
			return err
		}
		if e.disconnectOthers(serving) == 0 {
			return nil
		}
		if !backoff.Wait(ctx) {
			return errors.New("the editor was not connected to the new instance; attach it again")
		}
	}
}

// disconnectOthers disconnects the sessions that are not connected to the serving instance, and returns their number.
func (e *endpoint) disconnectOthers(serving instance) int {
	e.mu.Lock()
	defer e.mu.Unlock()
	count := 0
	for s := range e.sessions {
		if s.instance != serving.Instance {
			s.leaveInstance()
			count++
		}
	}
	return count
}

func (e *endpoint) close() {
	e.stop()
	e.running.Wait()
}
