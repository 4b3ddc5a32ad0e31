package dispatch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"sync"
	"time"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/compute/pool"
	"github.com/stokefn/stoke/internal/events/event"
	"github.com/stokefn/stoke/internal/failure"
	"github.com/stokefn/stoke/internal/serving/spool"
)

const bufferSize = 32 << 10

var (
	buffers = sync.Pool{New: func() any { return new([bufferSize]byte) }}

	// errNotReached marks the one kind of failure that is safe to retry.
	errNotReached = errors.New("the request did not reach an instance")
	errCallerGone = errors.New("the caller has gone")
)

// An exchange is one request and its response, between a client and a function.
type exchange struct {
	w        http.ResponseWriter
	r        *http.Request
	call     Call
	function *v1.Function
	version  *v1.FunctionVersion
	opts     *Options
	observation
	// An event has no client. Its own request is sent, and it waits for a slot only while waiting lasts.
	event   *event.Event
	waiting context.Context

	// silence is the longest wait for the next byte. The whole may last up to
	// longest, which makes it end at a time; both are zero if there is no bound.
	silence, longest time.Duration
	end              time.Time

	// A small body is read in advance; any other is sent on by upload, which takes turns in queue.
	body   []byte
	upload *upload
	queue  *queue

	buffer   *[bufferSize]byte
	download download
}

// prepare does what can be done before the request takes a slot.
func (x *exchange) prepare(spec *v1.FunctionSpec) error {
	x.silence = seconds(spec.FunctionTimeout)
	if s := spec.Streaming; s != nil {
		x.silence, x.longest = seconds(s.IdleTimeoutSeconds), seconds(s.MaxDurationSeconds)
	}
	if err := x.opts.Limits.RequestBody.Check(x.r.ContentLength); err != nil {
		return clientFailure(err)
	}
	// The server sees a caller hang up only once the body has been read, and a
	// caller that sends one slowly should not hold a slot meanwhile.
	if x.body == nil && x.r.ContentLength > 0 && x.r.ContentLength <= bufferSize {
		x.body = make([]byte, x.r.ContentLength)
		_ = http.NewResponseController(x.w).SetReadDeadline(x.deadline())
		if _, err := io.ReadFull(x.r.Body, x.body); err != nil {
			return clientFailure(err)
		}
	}
	return nil
}

func (x *exchange) hasUnreadBody() bool { return x.r.ContentLength != 0 && x.body == nil }

func (x *exchange) newSpool() *spool.Spool { return x.opts.Disk.New(x.call.Function.String()) }

// deadline is when to give up on the next byte.
func (x *exchange) deadline() time.Time {
	t := time.Now().Add(x.silence)
	if !x.end.IsZero() && x.end.Before(t) {
		return x.end
	}
	return t
}

// run carries out the exchange and releases the slot. It does not watch the
// caller: the function works on whether or not anyone waits for it, and its
// slot is taken until it has finished.
func (x *exchange) run(s slot) error {
	x.executing(s.loan.Instance)
	x.buffer = buffers.Get().(*[bufferSize]byte)
	defer buffers.Put(x.buffer)
	o, err := x.converse(s)
	s.release(o)
	x.executed()
	if !x.finishDownload() && err == nil {
		return errCallerGone
	}
	return err
}

func (x *exchange) converse(s slot) (o outcome, err error) {
	if cause := x.upload.failure(); cause != nil {
		return outcome{reusable: s.conn}, clientFailure(cause)
	}
	if x.r.Context().Err() != nil {
		return outcome{reusable: s.conn}, errCallerGone
	}
	if x.longest > 0 {
		x.end = time.Now().Add(x.longest)
	}
	c, err := s.connect(x.r.Context(), x.opts)
	if err != nil {
		return notReached(err)
	}
	defer func() {
		if o.reusable == nil {
			c.close()
		}
	}()
	if x.event != nil {
		defer context.AfterFunc(x.r.Context(), c.close)() // or a long call would hold up the server's end
	}

	_ = c.SetDeadline(x.deadline())
	if n, err := c.Write(append(x.appendHead(x.buffer[:0]), x.body...)); n == 0 {
		return notReached(err)
	}
	o.sent = true
	if x.upload != nil {
		x.upload.sendTo(c)
	}

	resp, err := c.readResponse(x.r) // closing its body would read it all; the connection is closed instead
	if err != nil || x.upload.failure() != nil {
		o.fault, err = x.explain(s, err)
		return o, err
	}
	if retiring := resp.Header[retiringHeader]; retiring != nil {
		s.condemn(pool.Unsound) // now, since the response may take long
		if retiring[0] == refused && x.upload == nil {
			return o, fmt.Errorf("%w: it had an uncaught exception", errNotReached)
		}
	}
	if x.upload != nil {
		x.queue.returnTurn(x.upload)
	}
	if x.answered(resp.StatusCode); resp.StatusCode == http.StatusSwitchingProtocols {
		return o, x.tunnel(c, resp)
	}
	o.answered, err = x.relay(c, resp, s.loan)
	if err != nil && !errors.Is(err, errCallerGone) {
		o.fault, _ = x.explain(s, err)
	}
	if o.answered && !resp.Close && x.opts.KeepAlive > 0 && x.upload.sentAll() {
		o.reusable = c
	}
	return o, err
}

// notReached returns how an exchange went that could send nothing to its instance.
func notReached(err error) (outcome, error) {
	if isOwnFault(err) {
		return outcome{}, failure.Overloaded.New("the router cannot connect to the function just now").Because(err.Error())
	}
	return outcome{fault: pool.Broken}, fmt.Errorf("%w: %w", errNotReached, err)
}

// explain says whose fault a failed read from the instance was.
func (x *exchange) explain(s slot, err error) (pool.Fault, error) {
	timedOut := errors.Is(err, os.ErrDeadlineExceeded)
	switch cause := x.upload.failure(); {
	case x.event != nil && x.r.Context().Err() != nil:
		return 0, errCallerGone
	case cause != nil:
		return 0, clientFailure(cause)
	case timedOut && x.upload.awaitsCaller():
		return 0, clientFailure(err)
	case timedOut && !x.end.IsZero() && !time.Now().Before(x.end):
		return 0, failure.Timeout.New("the function did not answer within its maxDurationSeconds (%v)", x.longest)
	case timedOut:
		return pool.Stuck, failure.Timeout.New("the function did not answer within its timeout (%v)", x.silence)
	}
	if s.stillListens(x.r.Context(), x.opts) {
		return 0, failure.InstanceDied.New("the function broke off the request").Because(err.Error())
	}
	if s.ranOutOfMemory() {
		return pool.Broken, failure.OutOfMemory.New("the function ran out of memory").Because("raise its limit with --maxmemory")
	}
	return pool.Broken, failure.InstanceDied.New("the function's instance ended without answering").Because(err.Error())
}
