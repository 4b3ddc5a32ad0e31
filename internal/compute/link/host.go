package link

import (
	"context"
	"io"
	"net/http"
	"sync"

	"github.com/stokefn/stoke/internal/compute/pool"
)

// A Host is the pool's end of every link. Whoever serves it authenticates callers.
type Host struct {
	pool  *pool.Pool
	links sync.WaitGroup

	mu    sync.Mutex
	wires map[*wire]bool // nil once closed
}

// NewHost returns a host, which must be closed.
func NewHost(p *pool.Pool) *Host { return &Host{pool: p, wires: map[*wire]bool{}} }

// Links counts the dispatchers that are connected.
func (h *Host) Links() int {
	h.mu.Lock()
	defer h.mu.Unlock()
	return len(h.wires)
}

// Close cuts every link. The dispatchers keep their loans.
func (h *Host) Close() {
	h.mu.Lock()
	for w := range h.wires {
		_ = w.conn.Close()
	}
	h.wires = nil
	h.mu.Unlock()
	h.links.Wait()
}

func (h *Host) ServeHTTP(rw http.ResponseWriter, r *http.Request) {
	conn, buffered, err := http.NewResponseController(rw).Hijack()
	if err != nil {
		http.Error(rw, err.Error(), http.StatusBadRequest)
		return
	}
	_, _ = io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: "+protocol+"\r\n\r\n")
	w := newWire(conn, buffered.Reader)
	defer w.close()
	if !h.enter(w) {
		return
	}
	defer h.leave(w)
	if first, err := w.receive(); err == nil && first.Hello != nil {
		serve(context.WithoutCancel(r.Context()), w, h.pool.Connect(first.Hello.Held))
	}
}

func (h *Host) enter(w *wire) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.wires != nil {
		h.wires[w] = true
		h.links.Add(1)
	}
	return h.wires != nil
}

func (h *Host) leave(w *wire) {
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.wires, w)
	h.links.Done()
}

// serve passes messages both ways until the dispatcher leaves or is lost.
func serve(ctx context.Context, w *wire, session *pool.Session) {
	var notices sync.WaitGroup
	defer notices.Wait()
	notices.Go(func() { forward(ctx, session, w) })
	for {
		switch m, err := w.receive(); {
		case err != nil:
			session.Abandon()
			return
		case m.Goodbye:
			session.Close()
			return
		case m.Ask != nil:
			session.Ask(*m.Ask)
		case m.Return != nil:
			session.Return(m.Return.Instance, m.Return.Slots)
		case m.Condemn != nil:
			session.Condemn(m.Condemn.Instance, m.Condemn.Why)
		case m.Report != nil:
			session.Report(m.Report)
		case m.Acknowledge != 0:
			session.Acknowledge(m.Acknowledge)
		}
	}
}

func forward(ctx context.Context, session *pool.Session, w *wire) {
	for {
		notices, err := session.Receive(ctx)
		if err != nil {
			return
		}
		for _, notice := range notices {
			switch n := notice.(type) {
			case pool.Loan:
				w.send(message{Loan: &n})
			case pool.Recall:
				w.send(message{Recall: &n})
			case pool.Ended:
				w.send(message{Ended: &n})
			case pool.Busy:
				w.send(message{Busy: &n})
			case pool.Grants:
				w.send(message{Grants: &n})
			case pool.Refusal:
				w.send(message{Refusal: &n})
			case pool.Sync:
				w.send(message{Sync: &n})
			}
		}
	}
}
