package link

import (
	"bufio"
	"encoding/json"
	"io"
	"net"
	"sync"
	"time"
)

const (
	// Each end sends a message at least once every heartbeatInterval.
	// It closes the connection if it has received nothing for peerTimeout.
	heartbeatInterval = time.Second
	peerTimeout       = 5 * time.Second
	// maxOutbox limits the messages that wait for a peer that does not read. Beyond it, the connection is closed.
	maxOutbox = 200_000
)

// A stream sends and receives messages at one end of a connection.
// Sending never blocks, because the pool and the dispatcher both send while they hold a mutex.
type stream struct {
	conn       net.Conn
	decoder    *json.Decoder
	wakeWriter chan struct{}
	writerDone chan struct{}

	mu     sync.Mutex
	outbox []message
	closed bool
}

// newStream returns a stream that writes to conn and reads from buffered, which wraps conn. The stream must be closed.
func newStream(conn net.Conn, buffered io.Reader) *stream {
	s := &stream{
		conn:       conn,
		decoder:    json.NewDecoder(buffered),
		wakeWriter: make(chan struct{}, 1),
		writerDone: make(chan struct{}),
	}
	go s.writeOutbox()
	return s
}

func (s *stream) send(m message) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.outbox) == maxOutbox {
		s.closed = true
	}
	if !s.closed {
		s.outbox = append(s.outbox, m)
	}
	s.notifyWriter()
}

func (s *stream) notifyWriter() {
	select {
	case s.wakeWriter <- struct{}{}:
	default:
	}
}

// writeOutbox writes messages and heartbeats until the stream is closed or a write fails. It then closes the connection.
func (s *stream) writeOutbox() {
	defer close(s.writerDone)
	defer s.conn.Close()
	out := bufio.NewWriter(s.conn)
	encoder := json.NewEncoder(out)
	heartbeat := time.NewTicker(heartbeatInterval)
	defer heartbeat.Stop()
	for {
		select {
		case <-s.wakeWriter:
		case <-heartbeat.C:
			s.send(message{})
		}
		s.mu.Lock()
		batch, closed := s.outbox, s.closed
		s.outbox = nil
		s.mu.Unlock()

		_ = s.conn.SetWriteDeadline(time.Now().Add(peerTimeout))
		for _, m := range batch {
			_ = encoder.Encode(m) // Flush returns the error
		}
		err := out.Flush()
		if err != nil || closed {
			return
		}
	}
}

func (s *stream) receive() (message, error) {
	_ = s.conn.SetReadDeadline(time.Now().Add(peerTimeout))
	var m message
	err := s.decoder.Decode(&m)
	return m, err
}

// close writes the messages that are still in the outbox, and then closes the connection.
func (s *stream) close() {
	s.mu.Lock()
	s.closed = true
	s.notifyWriter()
	s.mu.Unlock()
	<-s.writerDone
}
