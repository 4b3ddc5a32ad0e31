package proxy

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"strconv"
	"strings"

	"go.opentelemetry.io/otel/trace"

	"github.com/stokefn/stoke/internal/failure"
	"github.com/stokefn/stoke/internal/serving/dispatch"
)

// A Request is a complete request that can be stored, and sent to a function later. Its headers are sent unfiltered.
type Request struct {
	Method string
	// URL is the path and the query, percent-encoded.
	URL    string
	Host   string
	Header http.Header
	Body   []byte
}

// A Response is a function's complete answer to a [Request].
type Response struct {
	Status int
	Header http.Header
	// Body is limited by [Call.MaxResponseBytes]. Truncated is set if the function sent more.
	Body      []byte
	Truncated bool
}

// Send sends a stored request to a function. It waits for a slot until waiting ends, and for the response until ctx ends.
// The error is the error of one of those contexts, or a *failure.Error.
func (p *Proxy) Send(ctx, waiting context.Context, call Call, requestID string, request *Request) (*Response, error) {
	path, query, _ := strings.Cut(request.URL, "?")
	call.Path = path
	s := &sender{invocation: invocation{proxy: p, call: call, method: request.Method, requestID: requestID}, request: request}
	s.begin(request.Header, trace.SpanKindConsumer)
	err := s.resolve(&dispatch.Request{Host: request.Host, Header: request.Header, Query: query}, int64(len(request.Body)))
	if s.callsWorkflow(err) {
		return s.startRun(ctx)
	}
	if err == nil {
		err = s.run(waiting, func() error { return s.roundTrip(ctx) })
	}
	if s.response.Header[WorkflowHeader] != nil {
		return s.startRun(ctx)
	}
	s.finish(err)

	switch {
	case err == nil:
		return &s.response, nil
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case errors.As(err, new(*failure.Error)), errors.Is(err, waiting.Err()):
		return nil, err
	}
	return nil, failure.InstanceDied.New("the function's answer broke off").WithDetail(err.Error())
}

// A sender sends one stored request, and collects its response.
type sender struct {
	invocation
	request  *Request
	response Response
}

// roundTrip makes one attempt, with the slot.
func (s *sender) roundTrip(ctx context.Context) error {
	if err := s.connect(ctx); err != nil {
		return err
	}
	// Without this, a long call would delay the server's shutdown.
	stopClosing := context.AfterFunc(ctx, s.conn.close)
	defer stopClosing()
	buffer := buffers.Get().(*[bufferSize]byte)
	defer buffers.Put(buffer)

	const isChunked, isWhole = false, true
	head := s.appendHead(buffer[:0], isChunked)
	if err := s.write(append(head, s.request.Body...), isWhole); err != nil {
		return err
	}
	resp, err := s.conn.readResponse(&http.Request{Method: s.method}) //nolint:bodyclose // the connection is closed instead
	if err != nil {
		return s.classifyError(ctx, err)
	}
	const canResend = true // the whole request is in memory
	if err := s.checkRetiring(resp, canResend); err != nil {
		return err
	}
	s.recordAnswer(resp.StatusCode)
	if resp.StatusCode == http.StatusSwitchingProtocols {
		return errUnaskedUpgrade()
	}

	s.response = Response{Status: resp.StatusCode, Header: resp.Header.Clone()}
	err = s.readBody(resp.Body, buffer[:])
	s.outcome.Answered = err == nil
	s.keepConnection(resp)
	if err != nil && s.slot.IsExpired() {
		err = errorAfterCutOff(resp)
	}
	if err == nil {
		return nil
	}
	classified := s.classifyError(ctx, err)
	if failed, ok := errors.AsType[*failure.Error](classified); ok && failed.Kind == failure.InstanceDied {
		return err // The classified message is for a function that never began to answer.
	}
	return classified
}

// readBody reads the whole body of a response, and keeps as much of it as the limit allows.
func (s *sender) readBody(body io.Reader, buffer []byte) error {
	maxBytes := int(cmp.Or(s.call.MaxResponseBytes, s.proxy.Limits.AsyncBody.Max))
	for {
		_ = s.conn.SetReadDeadline(s.deadline())
		n, err := body.Read(buffer)
		kept := min(n, maxBytes-len(s.response.Body))
		s.response.Body = append(s.response.Body, buffer[:kept]...)
		if kept < n {
			s.response.Truncated = true
		}
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
	}
}

// classifyError returns the failure to report for a failed read. If the instance is at fault, it also records that in the outcome.
func (s *sender) classifyError(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return errCallerGone
	}
	return s.classifyInstanceError(ctx, err)
}

// appendHead appends the request line and the headers.
func (s *sender) appendHead(b []byte, isChunked bool) []byte {
	request := s.request
	b = append(b, request.Method+" "+request.URL+" HTTP/1.1\r\n"...)
	b = appendHeader(b, "Host", cmp.Or(request.Host, "localhost"))
	for name, values := range request.Header {
		if name == "Traceparent" && s.traceparent != "" {
			continue
		}
		for _, value := range values {
			b = appendHeader(b, name, value)
		}
	}
	if request.Header["X-Fission-Full-Url"] == nil {
		b = appendHeader(b, "X-Fission-Full-Url", request.URL)
	}
	if isChunked {
		b = appendHeader(b, "Transfer-Encoding", "chunked")
	} else if len(request.Body) > 0 || request.Method == http.MethodPost {
		b = appendHeader(b, "Content-Length", strconv.Itoa(len(request.Body)))
	}
	return s.endHead(b)
}
