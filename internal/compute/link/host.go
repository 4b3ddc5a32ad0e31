package link

import (
	"context"
	"errors"
	"io"
	"maps"
	"net/http"
	"slices"
	"sync"

	"github.com/stokefn/stoke/internal/failure"
	"github.com/stokefn/stoke/internal/observe/meter"
)

// Services are what the control role offers to one class of client. The host refuses a request for a service that is nil.
type Services struct {
	// Connect opens a session with the pool. held lists the loans that the dispatcher has from an earlier session.
	Connect func(held []Loan) Session
	// StoreCall queues an asynchronous call, and returns its invocation id.
	StoreCall func(ctx context.Context, call Call) (string, error)
	AddCounts func([]meter.KeyedCounts)
	StoreLogs func(ctx context.Context, batch LogBatch) error
}

// A Session is the pool's own implementation of [Pool], for one dispatcher.
type Session interface {
	Pool
	// Abandon ends the session of a dispatcher that is unreachable, and that may still be using its slots.
	Abandon()
}

// A Host is the control role's end of every link.
type Host struct {
	connections sync.WaitGroup
	requests    sync.WaitGroup

	mu sync.Mutex
	// streams maps each open stream to whether it has a session with the pool. It is nil once the host is closed.
	streams    map[*stream]bool
	isDraining bool
}

// NewHost returns a host, which must be closed.
func NewHost() *Host { return &Host{streams: map[*stream]bool{}} }

// Routers counts the clients that have a session with the pool.
func (h *Host) Routers() int {
	h.mu.Lock()
	defer h.mu.Unlock()
	routers := 0
	for _, hasSession := range h.streams {
		if hasSession {
			routers++
		}
	}
	return routers
}

// Drain stops taking requests, and waits for the requests in progress until ctx ends. Loans continue until Close.
// Clients send their other requests to the next leader.
func (h *Host) Drain(ctx context.Context) {
	h.mu.Lock()
	h.isDraining = true
	h.mu.Unlock()

	finished := make(chan struct{})
	go func() {
		h.requests.Wait()
		close(finished)
	}()
	select {
	case <-finished:
	case <-ctx.Done():
		return // a request without a reply may have been stored, so clients must not send it again
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	for s := range h.streams {
		s.send(message{Draining: true})
	}
}

// Close ends every link. The dispatchers keep their loans.
func (h *Host) Close() {
	h.mu.Lock()
	streams := slices.Collect(maps.Keys(h.streams))
	h.streams = nil
	h.mu.Unlock()
	for _, s := range streams {
		h.connections.Go(s.close)
	}
	h.connections.Wait()
}

// Handler returns the handler for [Path] that offers some services. The caller must have authenticated the client.
func (h *Host) Handler(services Services) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		conn, buffered, err := http.NewResponseController(w).Hijack()
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		_, _ = io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: "+protocol+"\r\n\r\n")
		s := newStream(conn, buffered.Reader)
		defer s.close()
		if !h.add(s, services.Connect != nil) {
			return
		}
		defer h.remove(s)
		h.serve(r.Context(), s, &services)
	}
}

// add registers a stream. It reports false if the host is draining or closed.
func (h *Host) add(s *stream, hasSession bool) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.streams == nil || h.isDraining {
		return false
	}
	h.streams[s] = hasSession
	h.connections.Add(1)
	return true
}

func (h *Host) remove(s *stream) {
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.streams, s)
	h.connections.Done()
}

// serve handles one client's messages until it says goodbye or the connection fails.
func (h *Host) serve(ctx context.Context, s *stream, services *Services) {
	first, err := s.receive()
	if err != nil || first.Hello == nil {
		return
	}
	var forwarding sync.WaitGroup
	defer forwarding.Wait()
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()

	var session Session
	if services.Connect != nil {
		session = services.Connect(first.Hello.Held)
		defer session.Abandon() // this does nothing after a goodbye
		forwarding.Go(func() { forwardNotices(ctx, session, s) })
	}
	for {
		m, err := s.receive()
		switch {
		case err != nil:
			return
		case m.Request != nil:
			h.startRequest(func() { s.send(message{Reply: services.answer(ctx, m.Request)}) })
		case session != nil:
			passToPool(session, &m)
		}
		if m.Goodbye {
			return
		}
	}
}

// startRequest runs a request in its own goroutine, or drops it if the host is draining.
// The client limits how many requests it has in progress.
func (h *Host) startRequest(handle func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if !h.isDraining {
		h.requests.Go(handle)
	}
}

func (s *Services) answer(ctx context.Context, r *request) *reply {
	answer := &reply{ID: r.ID}
	var err error
	switch {
	case r.Call != nil && s.StoreCall != nil:
		answer.CallID, err = s.StoreCall(ctx, *r.Call)
	case r.Counts != nil && s.AddCounts != nil:
		s.AddCounts(r.Counts)
	case r.Logs != nil && s.StoreLogs != nil:
		err = s.StoreLogs(ctx, *r.Logs)
	default:
		err = failure.Forbidden.New("the control process does not take that request from this role")
	}
	if err != nil && !errors.As(err, &answer.Failure) {
		answer.Failure = failure.Unavailable.New("the control process failed").WithDetail(err.Error())
	}
	return answer
}

func passToPool(session Session, m *message) {
	switch {
	case m.Ask != nil:
		session.Ask(*m.Ask)
	case m.Return != nil:
		session.Return(m.Return.Instance, m.Return.Slots)
	case m.MarkFailed != nil:
		session.MarkFailed(m.MarkFailed.Instance, m.MarkFailed.Why)
	case m.Report != nil:
		session.Report(m.Report)
	case m.Acknowledge != 0:
		session.Acknowledge(m.Acknowledge)
	case m.Goodbye:
		session.Close()
	}
}

func forwardNotices(ctx context.Context, session Session, s *stream) {
	for {
		notices, err := session.Receive(ctx)
		if err != nil {
			return
		}
		for _, notice := range notices {
			s.send(notice.message())
		}
	}
}
