package proxy

import (
	"errors"
	"io"
	"net/http"
	"os"
	"sync"

	"go.opentelemetry.io/otel/trace"

	"github.com/stokefn/stoke/internal/failure"
	"github.com/stokefn/stoke/internal/serving/dispatch"
	"github.com/stokefn/stoke/internal/serving/spool"
)

const bufferSize = 32 << 10

var buffers = sync.Pool{New: func() any { return new([bufferSize]byte) }}

// An exchange is one request from an HTTP client, and its response.
type exchange struct {
	invocation
	w http.ResponseWriter
	r *http.Request

	// A small request body is read in advance, into body. Any other request body is an upload.
	body   []byte
	upload *upload

	// buffer is set once the request has a slot.
	buffer   *[bufferSize]byte
	download download
}

// serve returns a *failure.Error if the client has yet to get a response. Any other error means that the response is incomplete.
func (x *exchange) serve() error {
	isAsync, err := isAsyncCall(x.r, x.call.Mode)
	if err != nil {
		return err
	}
	x.requestID = failure.RequestID(x.w)
	if traceID := x.begin(x.r.Header, trace.SpanKindServer); traceID != "" {
		x.w.Header().Set(failure.TraceIDHeader, traceID)
	}
	request := dispatch.RequestOf(x.r)
	err = x.resolve(&request, x.r.ContentLength)
	switch {
	case x.callsWorkflow(err) && !hasSchedule(x.r.Header):
		err = x.startRun()
	case isAsync:
		err = x.storeCall()
	default:
		if err == nil {
			err = x.forward()
		}
		if !errors.Is(err, ErrIsWorkflow) {
			x.finish(err)
			return err
		}
		err = x.startRun()
	}
	// The call is counted when it is delivered, and the run when its code executes.
	x.endSpan(x.recordedStatus(err), "", err)
	return err
}

// forward sends the request to an instance, and the response to the client.
func (x *exchange) forward() (err error) {
	if err := x.readSmallBody(); err != nil {
		return err
	}
	waiting := x.r.Context()
	if x.r.ContentLength != 0 && x.body == nil {
		x.upload = x.startUpload()
		defer func() { x.upload.finish(err == nil || errors.Is(err, ErrIsWorkflow)) }()
		x.upload.turn.Await(x.upload.received)
		if cause := x.upload.failure(); cause != nil {
			return clientFailure(cause)
		}
		waiting = x.upload.receiving
	}

	err = x.run(waiting, x.roundTrip)
	if cause := x.upload.failure(); err != nil && cause != nil && !x.outcome.Sent {
		err = clientFailure(cause)
	}
	if x.buffer == nil {
		return err
	}
	defer buffers.Put(x.buffer)
	sentAll := x.finishDownload()
	if err == nil && !sentAll {
		return errCallerGone
	}
	return err
}

// readSmallBody reads a body that fits in one buffer, before the request takes a slot. A client that sends it slowly
// then holds no slot. Also, the server notices that a client has hung up only once the body has been read.
func (x *exchange) readSmallBody() error {
	if x.r.ContentLength <= 0 || x.r.ContentLength > bufferSize {
		return nil
	}
	x.body = make([]byte, x.r.ContentLength)
	_ = http.NewResponseController(x.w).SetReadDeadline(x.deadline())
	if _, err := io.ReadFull(x.r.Body, x.body); err != nil {
		return clientFailure(err)
	}
	return nil
}

func (x *exchange) newSpool() *spool.Spool { return x.proxy.Disk.NewSpool(x.call.Function.String()) }

// roundTrip makes one attempt, with the slot. It does not stop if the client hangs up.
// The function keeps working in that case, so its slot stays taken until it has finished.
func (x *exchange) roundTrip() error {
	if err := x.sendRequest(); err != nil {
		return err
	}
	// Closing the response's body would read all of it, so the connection is closed instead.
	resp, err := x.conn.readResponse(x.r)
	if err != nil || x.upload.failure() != nil {
		return x.classifyError(err)
	}
	if err := x.checkRetiring(resp, x.upload == nil); err != nil {
		return err
	}
	if x.upload != nil {
		x.upload.turn.End()
	}
	if resp.Header[WorkflowHeader] != nil {
		return x.takeBackBody(resp)
	}
	x.recordAnswer(resp.StatusCode)
	if resp.StatusCode == http.StatusSwitchingProtocols {
		return x.tunnel(x.conn, resp)
	}

	x.outcome.Answered, err = x.relayResponse(x.conn, resp)
	if x.download.isCutOff.Load() {
		return err // the instance is not at fault, and its connection is closed
	}
	if err != nil && !errors.Is(err, errCallerGone) {
		_ = x.classifyError(err) // for the instance's fault; the client has its status already
	}
	if x.outcome.Answered && x.upload.isFullySent() {
		x.keepConnection(resp)
	}
	return err
}

func (x *exchange) sendRequest() error {
	if cause := x.upload.failure(); cause != nil {
		return clientFailure(cause)
	}
	if err := x.connect(x.r.Context()); err != nil {
		return err
	}
	if x.buffer == nil {
		x.buffer = buffers.Get().(*[bufferSize]byte)
	}
	head := x.appendHead(x.buffer[:0])
	if err := x.write(append(head, x.body...), x.upload == nil); err != nil {
		return err
	}
	if x.upload != nil {
		x.upload.turn.SetInstance(x.slot.Instance())
		x.upload.startSending(x.conn)
	}
	return nil
}

// classifyError decides whether the client or the instance caused a failed read from the instance.
func (x *exchange) classifyError(err error) error {
	if cause := x.upload.failure(); cause != nil {
		return clientFailure(cause)
	}
	if errors.Is(err, os.ErrDeadlineExceeded) && x.upload != nil && x.upload.IsStarved() {
		return clientFailure(err)
	}
	return x.classifyInstanceError(x.r.Context(), err)
}
