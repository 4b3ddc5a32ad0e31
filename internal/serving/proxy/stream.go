package proxy

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/stokefn/stoke/internal/failure"
	"github.com/stokefn/stoke/internal/serving/dispatch"
)

// A Stream is a request whose body is still being written while its response is read.
// One goroutine may read it while another goroutine calls the other methods.
type Stream interface {
	io.ReadWriter
	// CloseWrite ends the request's body. The function must then end its response.
	CloseWrite()
	// SetBusySince makes the function's timeout count from a time. With the zero time, no timeout applies.
	SetBusySince(since time.Time)
	// MarkFailed counts the request as one that has failed, whatever its status.
	MarkFailed()
}

// OpenStream sends the beginning of a request, whose Body is the first part of its body. It calls use once the response has begun.
// use must read the response to its end, or return an error. The contexts and the error are as for [Proxy.Send].
func (p *Proxy) OpenStream(ctx, waiting context.Context, call Call, requestID string, request *Request, use func(Stream) error) error {
	call.Path = request.URL
	s := &stream{sender: sender{invocation: invocation{proxy: p, call: call, method: request.Method, requestID: requestID}, request: request}}
	s.begin(request.Header, trace.SpanKindConsumer)
	err := s.resolve(&dispatch.Request{}, 0)
	if err == nil {
		err = s.run(waiting, func() error { return s.roundTrip(ctx, use) })
	}
	s.finish(err)
	return err
}

// A stream implements [Stream].
type stream struct {
	sender
	body io.Reader

	mu sync.Mutex
	// openConn is nil once the request's body has ended, because the connection may then serve another request.
	openConn *conn
	// writeErr is the error of a write that has failed.
	writeErr error
}

func (s *stream) roundTrip(ctx context.Context, use func(Stream) error) error {
	if err := s.connect(ctx); err != nil {
		return err
	}
	stopClosing := context.AfterFunc(ctx, s.conn.close)
	defer stopClosing()

	const isChunked, isWhole, canResend = true, true, true
	if err := s.write(appendChunk(s.appendHead(make([]byte, 0, 1024), isChunked), s.request.Body), isWhole); err != nil {
		return err
	}
	resp, err := s.conn.readResponse(&http.Request{Method: s.method}) //nolint:bodyclose // the connection is closed instead
	if err != nil {
		return s.classifyError(ctx, err)
	}
	if err := s.checkRetiring(resp, canResend); err != nil {
		return err
	}
	s.recordAnswer(resp.StatusCode)
	if resp.StatusCode != http.StatusOK {
		return failure.InstanceDied.New("the function answered %d", resp.StatusCode)
	}

	s.body = resp.Body
	s.openConn = s.conn
	if err := use(s); err != nil {
		s.conn.close()
		s.CloseWrite()
		if errors.As(err, new(*failure.Error)) {
			return err
		}
		return s.classifyError(ctx, err)
	}
	s.CloseWrite()
	s.outcome.Answered = s.writeErr == nil
	s.keepConnection(resp)
	return nil
}

func appendChunk(b, data []byte) []byte { return fmt.Appendf(b, "%x\r\n%s\r\n", len(data), data) }

func (s *stream) Read(p []byte) (int, error) { return s.body.Read(p) }

func (s *stream) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.openConn == nil {
		return 0, io.ErrClosedPipe
	}
	s.writeChunkLocked(p)
	return len(p), s.writeErr
}

func (s *stream) writeChunkLocked(data []byte) {
	if s.writeErr == nil {
		_ = s.openConn.SetDeadline(s.deadline())
		_, s.writeErr = s.openConn.socket.Write(appendChunk(make([]byte, 0, len(data)+16), data))
	}
}

func (s *stream) CloseWrite() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.openConn != nil {
		s.writeChunkLocked(nil)
		s.openConn = nil
	}
}

func (s *stream) SetBusySince(since time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var deadline time.Time
	if !since.IsZero() {
		deadline = since.Add(s.idleTimeout)
	}
	if s.openConn != nil {
		_ = s.openConn.SetReadDeadline(deadline)
	}
}

func (s *stream) MarkFailed() { s.status = http.StatusInternalServerError }
