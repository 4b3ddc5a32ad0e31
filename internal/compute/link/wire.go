// Package link carries a [pool.Link] between two processes, as lines of JSON on
// an upgraded HTTP connection. Each end ignores what it does not know, so
// neighbouring releases work together during an upgrade.
package link

import (
	"bufio"
	"encoding/json"
	"io"
	"net"
	"sync"
	"time"

	"github.com/stokefn/stoke/internal/compute/pool"
)

const (
	// Path is where the pool's end is served.
	Path     = "/link/v1"
	protocol = "stoke-link"

	// Each end speaks at every heartbeat, and gives the other up after a silence.
	heartbeat = time.Second
	silence   = 5 * time.Second
	// maxOutbox bounds the messages that wait for a peer that does not read.
	maxOutbox = 200_000
)

// A message has one field set, or none for a heartbeat.
type message struct {
	// From the dispatcher, which begins with Hello.
	Hello       *hello       `json:",omitempty"`
	Ask         *pool.Demand `json:",omitempty"`
	Return      *returned    `json:",omitempty"`
	Condemn     *condemned   `json:",omitempty"`
	Report      []pool.Usage `json:",omitempty"`
	Acknowledge uint64       `json:",omitempty"`
	Goodbye     bool         `json:",omitempty"`

	// From the pool.
	Loan    *pool.Loan    `json:",omitempty"`
	Recall  *pool.Recall  `json:",omitempty"`
	Ended   *pool.Ended   `json:",omitempty"`
	Busy    *pool.Busy    `json:",omitempty"`
	Grants  *pool.Grants  `json:",omitempty"`
	Refusal *pool.Refusal `json:",omitempty"`
	Sync    *pool.Sync    `json:",omitempty"`
}

type hello struct{ Held []pool.Loan }

type returned struct {
	Instance string
	Slots    int
}

type condemned struct {
	Instance string
	Why      pool.Fault
}

// A wire is one end of a connection. Sending never blocks, since both the pool
// and the dispatcher send with a mutex held.
type wire struct {
	conn    net.Conn
	decoder *json.Decoder
	wake    chan struct{}
	written chan struct{} // closed when the writer has finished

	mu     sync.Mutex
	outbox []message
	closed bool
}

// newWire returns a wire that reads from in, which buffers conn. It must be closed.
func newWire(conn net.Conn, in io.Reader) *wire {
	w := &wire{conn: conn, decoder: json.NewDecoder(in), wake: make(chan struct{}, 1), written: make(chan struct{})}
	go w.write()
	return w
}

func (w *wire) send(m message) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.outbox) == maxOutbox {
		w.closed = true
	}
	if !w.closed {
		w.outbox = append(w.outbox, m)
	}
	w.rouse()
}

func (w *wire) rouse() {
	select {
	case w.wake <- struct{}{}:
	default:
	}
}

func (w *wire) write() {
	defer close(w.written)
	defer w.conn.Close()
	out := bufio.NewWriter(w.conn)
	encoder := json.NewEncoder(out)
	beat := time.NewTicker(heartbeat)
	defer beat.Stop()
	for {
		select {
		case <-w.wake:
		case <-beat.C:
			w.send(message{})
		}
		w.mu.Lock()
		batch, closed := w.outbox, w.closed
		w.outbox = nil
		w.mu.Unlock()

		_ = w.conn.SetWriteDeadline(time.Now().Add(silence))
		for _, m := range batch {
			_ = encoder.Encode(m) // Flush reports it
		}
		if out.Flush() != nil || closed {
			return
		}
	}
}

func (w *wire) receive() (m message, err error) {
	_ = w.conn.SetReadDeadline(time.Now().Add(silence))
	err = w.decoder.Decode(&m)
	return m, err
}

// close ends the connection after what has been sent.
func (w *wire) close() {
	w.mu.Lock()
	w.closed = true
	w.rouse()
	w.mu.Unlock()
	<-w.written
}
