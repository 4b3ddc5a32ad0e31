package link

import (
	"context"
	"errors"
	"time"

	"github.com/stokefn/stoke/internal/failure"
	"github.com/stokefn/stoke/internal/observe/meter"
)

const (
	// The requests in progress may total maxRequestBytes. Each request counts as at least minRequestBytes, so there are at most 256.
	maxRequestBytes = 4 << 20
	minRequestBytes = 16 << 10

	// leaderTimeout is how long an asynchronous call waits for a connection, as it must while the control role restarts.
	leaderTimeout = 10 * time.Second

	// These limit the whole wait for a reply.
	callTimeout   = 30 * time.Second
	countsTimeout = 5 * time.Second
	logsTimeout   = 10 * time.Second
)

var (
	// errNotSent means that the host has not acted on the request, so it is safe to send again.
	errNotSent = errors.New("there is no link to the control process")
	// errConnectionLost means that the host may have acted on the request.
	errConnectionLost = errors.New("the link to the control process broke before it answered")
)

// A result is a request's reply, or the reason that it got no reply.
type result struct {
	reply *reply
	err   error
}

// StoreCall sends an asynchronous call to the leader to be queued, and returns its invocation id. Its error is a *failure.Error.
func (c *Client) StoreCall(ctx context.Context, call Call) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	waiting, stopWaiting := context.WithTimeout(ctx, leaderTimeout)
	defer stopWaiting()

	answer, err := c.roundTrip(ctx, request{Call: &call}, len(call.Record))
	for errors.Is(err, errNotSent) && c.awaitConnection(waiting) {
		answer, err = c.roundTrip(ctx, request{Call: &call}, len(call.Record))
	}
	if err != nil {
		return "", failure.QueueUnavailable.New("the call could not be stored").WithDetail(err.Error())
	}
	return answer.CallID, answer.err()
}

// SendCounts sends request counts to the leader. It fails only if they cannot have been counted,
// so the caller may send them again without counting any request twice.
func (c *Client) SendCounts(counts []meter.KeyedCounts) error {
	ctx, cancel := context.WithTimeout(context.Background(), countsTimeout)
	defer cancel()
	if _, err := c.roundTrip(ctx, request{Counts: counts}, 0); errors.Is(err, errNotSent) {
		return err
	}
	return nil
}

// SendLogs returns once the leader has stored a batch of output. After an error the caller may send the batch again,
// since the leader skips the lines that it already has.
func (c *Client) SendLogs(ctx context.Context, batch LogBatch) error {
	ctx, cancel := context.WithTimeout(ctx, logsTimeout)
	defer cancel()
	size := 0
	for _, entry := range batch.Entries {
		size += len(entry.Message)
	}
	answer, err := c.roundTrip(ctx, request{Logs: &batch}, size)
	if err != nil {
		return err
	}
	return answer.err()
}

func (r *reply) err() error {
	if r.Failure == nil {
		return nil
	}
	return r.Failure
}

// roundTrip sends a request of about size bytes on the current connection, and waits for its reply.
func (c *Client) roundTrip(ctx context.Context, r request, size int) (*reply, error) {
	weight := int64(min(max(size, minRequestBytes), maxRequestBytes))
	if err := c.requestBytes.Acquire(ctx, weight); err != nil {
		return nil, errNotSent
	}
	defer c.requestBytes.Release(weight)

	results := make(chan result, 1)
	conn := c.send(&r, results)
	if conn == nil {
		return nil, errNotSent
	}
	select {
	case got := <-results:
		return got.reply, got.err
	case <-ctx.Done():
		conn.finishRequest(r.ID, result{})
		return nil, ctx.Err()
	}
}

// send gives a request its ID and sends it. It returns the connection that it used, or nil if there is no connection.
func (c *Client) send(r *request, results chan<- result) *connection {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.current == nil {
		return nil
	}
	c.lastID++
	r.ID = c.lastID
	c.current.pending[r.ID] = results
	c.current.stream.send(message{Request: r})
	return c.current
}

// awaitConnection waits until a connection takes requests. It reports false if ctx ends first.
func (c *Client) awaitConnection(ctx context.Context) bool {
	c.mu.Lock()
	isConnected, connected := c.current != nil, c.connected
	c.mu.Unlock()
	if !isConnected {
		select {
		case <-connected:
		case <-ctx.Done():
		}
	}
	return ctx.Err() == nil
}

// finishRequest gives a result to a request, unless the request has finished already.
func (c *connection) finishRequest(id uint64, r result) {
	c.client.mu.Lock()
	defer c.client.mu.Unlock()
	if results := c.pending[id]; results != nil {
		results <- r
		delete(c.pending, id)
	}
}

// stopRequests fails the connection's pending requests, and keeps new requests off it.
func (c *connection) stopRequests(cause error) {
	c.client.mu.Lock()
	defer c.client.mu.Unlock()
	if c.client.current == c {
		c.client.current = nil
	}
	for _, results := range c.pending {
		results <- result{err: cause}
	}
	clear(c.pending)
}
