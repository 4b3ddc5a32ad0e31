package workflow_test

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/events/workflow/protocol"
	"github.com/stokefn/stoke/internal/failure"
	"github.com/stokefn/stoke/internal/retry"
	"github.com/stokefn/stoke/internal/serving/proxy"
)

// This file is a runtime for tests. It speaks the protocol, and its workflows are trees of the functions in programs_test.go.

// fakeFunctions stands for the proxy, and for the instances behind it.
type fakeFunctions struct {
	mu sync.Mutex
	// workflows holds the code of each workflow, by the name of its version or else of its function.
	workflows map[string]code
	// answer gives the response to a call of an ordinary function. By default the response is the request's body.
	answer func(*proxy.Request) (*proxy.Response, error)
	// refusal, if set, is returned in place of a session.
	refusal error
	// onMessage, if set, is called for each message of a session. If it returns true, the instance crashes.
	onMessage func() (crashes bool)

	sessions, openSessions int
	// attempts holds the times at which each step's function has begun, by RUN/STEP.
	attempts map[string][]time.Time
	// delivered holds the RUN/STEP of each step that has succeeded and whose result a session has got. repeated lists those that ran afterwards.
	delivered map[string]bool
	repeated  []string
}

func (f *fakeFunctions) locked(use func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	use()
}

func (f *fakeFunctions) Send(ctx, _ context.Context, call proxy.Call, _ string, request *proxy.Request) (*proxy.Response, error) {
	var isWorkflow bool
	var answer func(*proxy.Request) (*proxy.Response, error)
	f.locked(func() {
		isWorkflow = f.workflows[call.Function.Name] != nil
		answer = f.answer
	})
	switch {
	case isWorkflow:
		return nil, proxy.ErrIsWorkflow
	case call.Function.Name == "slow":
		retry.Sleep(ctx, time.Minute)
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
	case answer != nil:
		return answer(request)
	}
	return &proxy.Response{Status: http.StatusOK, Header: http.Header{"Content-Type": {"application/json"}}, Body: request.Body}, nil
}

// fakeTimeout is the timeout of every fake function.
const fakeTimeout = 24 * time.Hour

var errCrashed = failure.InstanceDied.New("the instance has crashed")

func (f *fakeFunctions) OpenStream(ctx, _ context.Context, call proxy.Call, _ string, request *proxy.Request, use func(proxy.Stream) error) error {
	s := &fakeSession{functions: f, events: make(chan func(), 1000), pending: map[int]*fakeStep{}}
	var refusal error
	f.locked(func() {
		refusal = f.refusal
		if s.code = f.workflows[call.Pin]; s.code == nil {
			s.code = f.workflows[call.Function.Name]
		}
	})
	if refusal != nil {
		return refusal
	}
	f.locked(func() { f.sessions++; f.openSessions++ })
	defer f.locked(func() { f.openSessions-- })

	s.ctx, s.cancel = context.WithCancel(ctx)
	s.response, s.responseWriter = io.Pipe()
	s.timeout = time.AfterFunc(fakeTimeout, func() { s.responseWriter.CloseWithError(failure.Timeout.New("the function has timed out")) })
	defer s.timeout.Stop()
	var running sync.WaitGroup
	defer running.Wait()
	defer s.cancel()
	running.Go(s.serve)
	_, _ = s.Write(request.Body)
	err := use(s)
	s.response.Close()
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return err
}

// A fakeSession is both ends of a [proxy.Stream]. One goroutine runs its workflow, as in Node.js.
type fakeSession struct {
	functions      *fakeFunctions
	code           code
	ctx            context.Context
	cancel         context.CancelFunc
	response       *io.PipeReader
	responseWriter *io.PipeWriter
	events         chan func()
	timeout        *time.Timer

	run                                        string
	pending                                    map[int]*fakeStep
	inbox                                      []protocol.Message
	received, stepCount, resultCount, mayStart int
	hasEnded                                   bool
}

type fakeStep struct {
	name, kind  string
	work        work
	isAttempted bool
	then        continuation
}

// A work is the function of a step. It is given the number of the attempt.
type work func(ctx context.Context, attempt int) (output string, err error)

var errFinal = errors.New("this is final")

func (s *fakeSession) Read(p []byte) (int, error) { return s.response.Read(p) }
func (s *fakeSession) MarkFailed()                {}
func (s *fakeSession) CloseWrite()                { s.post(func() { s.responseWriter.Close() }) }

// SetBusySince breaks the session off once the program has been busy for fakeTimeout.
func (s *fakeSession) SetBusySince(since time.Time) {
	s.timeout.Stop()
	if !since.IsZero() {
		s.timeout.Reset(time.Until(since.Add(fakeTimeout)))
	}
}

func (s *fakeSession) Write(p []byte) (int, error) {
	for lines := bufio.NewScanner(bytes.NewReader(p)); lines.Scan(); {
		var message protocol.Message
		if err := json.Unmarshal(lines.Bytes(), &message); err != nil {
			panic(err)
		}
		s.post(func() { s.receive(message) })
	}
	return len(p), nil
}

func (s *fakeSession) post(event func()) {
	select {
	case s.events <- event:
	case <-s.ctx.Done():
	}
}

func (s *fakeSession) serve() {
	defer s.responseWriter.CloseWithError(errCrashed)
	for s.ctx.Err() == nil {
		select {
		case event := <-s.events:
			event()
			s.reportIdle()
		case <-s.ctx.Done():
		}
	}
}

// isAlive is called for each message. It gives the test a chance to crash the instance.
func (s *fakeSession) isAlive() bool {
	var onMessage func() bool
	s.functions.locked(func() { onMessage = s.functions.onMessage })
	if s.ctx.Err() == nil && onMessage != nil && onMessage() {
		s.cancel()
	}
	return s.ctx.Err() == nil
}

func (s *fakeSession) send(message protocol.Message) {
	if s.isAlive() {
		_ = json.NewEncoder(s.responseWriter).Encode(message)
	}
}

func (s *fakeSession) receive(message protocol.Message) {
	s.received++
	s.inbox = append(s.inbox, message)
	for len(s.inbox) > 0 && s.isAlive() {
		message := s.inbox[0]
		step := s.pending[message.Step]
		if message.Type == protocol.Result && (step == nil || step.name != message.Name) {
			return
		}
		s.inbox = s.inbox[1:]
		s.mayStart = max(s.mayStart, message.MayStart)
		switch message.Type {
		case protocol.Start:
			s.run = message.Run.ID
			s.code(s, s.end)
		case protocol.Attempt:
			s.attempt(message.Step, message.Attempt)
		case protocol.Result:
			s.deliver(step, message)
		}
	}
}

func (s *fakeSession) deliver(step *fakeStep, result protocol.Message) {
	delete(s.pending, result.Step)
	s.resultCount++
	var output string
	_ = json.Unmarshal(result.Output, &output)
	if result.Error != nil {
		result.Error.FailedStep = result.Step
	} else {
		s.functions.locked(func() { s.functions.delivered[s.run+"/"+step.name] = true })
	}
	step.then(output, result.Error)
}

func (s *fakeSession) end(output string, failure *v1.RunError) {
	s.hasEnded = true
	message := protocol.Message{Type: protocol.End, After: s.resultCount, Error: failure}
	if failure == nil {
		message.Output = quoted(output)
	}
	s.send(message)
}

func quoted(text string) json.RawMessage { return fmt.Appendf(nil, "%q", text) }

func (s *fakeSession) reportIdle() {
	idle := protocol.Message{Type: protocol.Idle, Received: s.received}
	isWaiting := false
	for number, step := range s.pending {
		isWaiting = isWaiting || !step.isAttempted
		if step.kind == v1.StepWait {
			idle.Listening = append(idle.Listening, number)
		}
	}
	if isWaiting {
		s.send(idle)
	}
}

func (s *fakeSession) begin(message protocol.Message, stepWork work, then continuation) {
	if s.hasEnded {
		return
	}
	s.stepCount++
	message.Type = protocol.Step
	message.Step = s.stepCount
	message.After = s.resultCount
	message.HasStarted = message.Kind == v1.StepRun && message.Step == s.mayStart
	s.pending[message.Step] = &fakeStep{name: message.Name, kind: message.Kind, work: stepWork, then: then}
	s.send(message)
	if message.HasStarted {
		s.attempt(message.Step, 1)
	}
}

func (s *fakeSession) attempt(number, attempt int) {
	if s.ctx.Err() != nil {
		return
	}
	step := s.pending[number]
	step.isAttempted = true
	f, key := s.functions, s.run+"/"+step.name
	f.locked(func() {
		f.attempts[key] = append(f.attempts[key], time.Now())
		if f.delivered[key] && !strings.HasPrefix(step.name, "same") {
			f.repeated = append(f.repeated, key)
		}
	})
	go func() {
		output, err := step.work(s.ctx, attempt)
		if errors.Is(err, errCrashed) {
			s.cancel()
		}
		done := protocol.Message{Type: protocol.Done, Step: number, Output: quoted(output)}
		if err != nil {
			done = protocol.Message{Type: protocol.Done, Step: number, Error: &v1.RunError{Type: "Error", Message: err.Error()}, IsFinal: errors.Is(err, errFinal)}
		}
		s.post(func() {
			step.isAttempted = err == nil
			s.send(done)
		})
	}()
}
