package workflow

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/events/workflow/protocol"
	"github.com/stokefn/stoke/internal/failure"
	"github.com/stokefn/stoke/internal/limit"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/resource/store"
	"github.com/stokefn/stoke/internal/serving/proxy"
)

// A codeProgram is the [program] for a function's code. A session is one request, with a message on each line of both bodies.
type codeProgram struct {
	// stopWaiting ends the wait for an instance.
	stopWaiting context.CancelFunc

	mu sync.Mutex
	// stream is set before the first message is posted.
	stream   proxy.Stream
	isClosed bool
}

// codeExists reports whether the run's version still exists. A version of the same name with other code does not count.
func (x *execution) codeExists() (bool, error) {
	key := store.Key{Namespace: x.key.Namespace, Name: x.history.Version}
	if version := x.View.Versions.Get(key); version != nil {
		return version.Spec.PackageDigest == x.history.Digest, nil
	}
	// The view may be behind the store.
	_, err := x.View.Store().Get(x.ctx, kind.FunctionVersion, key)
	if apierrors.IsNotFound(err) {
		return false, nil
	}
	return true, err
}

// callCode begins the request of a session, in a goroutine of its own.
func (x *execution) callCode(s *session, start protocol.Message) *codeProgram {
	call := proxy.NewCall(x.key.Namespace, kind.Callee{Function: x.workflow.Name, Pin: x.history.Version})
	request := x.newRequest("application/jsonl", encodeMessages(start))
	request.Header.Set(proxy.WorkflowHeader, "session")
	waiting, stopWaiting := context.WithCancel(x.ctx)
	p := &codeProgram{stopWaiting: stopWaiting}
	x.workers.Go(func() {
		err := x.Functions.OpenStream(x.inFlightCtx, waiting, call, x.key.Name, request, func(stream proxy.Stream) error {
			p.setStream(stream)
			return x.readMessages(s, stream)
		})
		x.mail.post(sessionEnd{session: s, err: err})
	})
	return p
}

// newRequest returns a request that belongs to the run's trace.
func (x *execution) newRequest(contentType string, body []byte) *proxy.Request {
	header := http.Header{"Content-Type": {contentType}}
	if traceparent := x.history.Start.Traceparent; traceparent != "" {
		header.Set("Traceparent", traceparent)
	}
	return &proxy.Request{Method: http.MethodPost, URL: "/", Header: header, Body: body}
}

var lineReaders = sync.Pool{New: func() any { return bufio.NewReader(nil) }}

// readMessages posts each message of a session's response to the mailbox. It runs in the session's goroutine.
func (x *execution) readMessages(s *session, stream proxy.Stream) error {
	// A program can fill a history, and also send as much again that is refused or that is not stored.
	sessionLimit := x.Limits.RunSize
	sessionLimit.Max *= 2
	lines := lineReaders.Get().(*bufio.Reader)
	defer lineReaders.Put(lines)
	lines.Reset(sessionLimit.Reader(stream))
	defer lines.Reset(nil)
	for {
		line, err := lines.ReadBytes('\n')
		if errors.Is(err, io.EOF) {
			return nil
		}
		if errors.As(err, new(*limit.ExceededError)) {
			return failure.BodyTooLarge.New("the workflow's code has sent values that are %v", &limit.ExceededError{Limit: x.Limits.RunSize})
		}
		if err != nil {
			return err
		}
		item := programMessage{session: s}
		if err := json.Unmarshal(line, &item.Message); err != nil {
			return failure.BadRequest.New("the workflow's runtime has sent a message that is not valid: %v", err)
		}
		if item.Type == protocol.End && item.Error != nil && item.Error.Type != v1.ErrorCancelled {
			stream.MarkFailed()
		}
		x.mail.post(item)
	}
}

func encodeMessages(messages ...protocol.Message) []byte {
	var lines bytes.Buffer
	encoder := json.NewEncoder(&lines)
	encoder.SetEscapeHTML(false)
	for i := range messages {
		_ = encoder.Encode(&messages[i]) // A message holds only valid JSON.
	}
	return lines.Bytes()
}

func (p *codeProgram) setStream(stream proxy.Stream) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.stream = stream
	if p.isClosed {
		stream.CloseWrite()
	}
}

// send ignores an error, because reading the response then fails too.
func (p *codeProgram) send(messages []protocol.Message) {
	_, _ = p.stream.Write(encodeMessages(messages...))
}

func (p *codeProgram) setBusySince(since time.Time) { p.stream.SetBusySince(since) }

func (p *codeProgram) close() {
	p.stopWaiting()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.isClosed = true
	if p.stream != nil {
		p.stream.CloseWrite()
	}
}
