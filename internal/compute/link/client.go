package link

import (
	"bufio"
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/stokefn/stoke/internal/retry"
)

// ReconnectPause is the pause between a client's attempts to connect.
const ReconnectPause = 200 * time.Millisecond

// A Client is a router's or a collector's end of the link. It has at most one connection at a time.
//
// Requests work only while something keeps the client connected. In a router the dispatcher does that, through Connect.
// A process with no dispatcher calls Run.
type Client struct {
	dial func(context.Context) (net.Conn, error)
	log  *slog.Logger
	// isFailing is set after a failed attempt to connect, so that an outage is logged once.
	isFailing bool
	// requestBytes limits the requests in progress, which share the connection with loans and must not delay them.
	requestBytes *semaphore.Weighted

	mu sync.Mutex
	// current is the connection that takes requests, or nil. connected is closed and replaced when current is set.
	current   *connection
	connected chan struct{}
	lastID    uint64
}

// NewClient returns a client that reaches the control role with dial.
func NewClient(dial func(context.Context) (net.Conn, error), log *slog.Logger) *Client {
	return &Client{
		dial:         dial,
		log:          log,
		requestBytes: semaphore.NewWeighted(maxRequestBytes),
		connected:    make(chan struct{}),
	}
}

// Connect opens a connection, and declares the loans that the dispatcher holds. The caller must keep calling Receive on the result.
//
// ctx must last as long as the dispatcher runs. Closing the connection after ctx has ended returns every loan to the pool.
func (c *Client) Connect(ctx context.Context, held []Loan) (Pool, error) {
	s, err := c.openStream(ctx)
	if err != nil {
		if !c.isFailing && ctx.Err() == nil {
			c.log.Warn("cannot reach the control role; trying again", "error", err)
		}
		c.isFailing = true
		return nil, err
	}
	c.isFailing = false
	c.log.Info("linked to the control role", "loans", len(held))
	s.send(message{Hello: &hello{held}})

	conn := &connection{stream: s, client: c, dispatcherDone: ctx.Done(), pending: map[uint64]chan<- result{}}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.current = conn
	close(c.connected)
	c.connected = make(chan struct{})
	return conn, nil
}

// Run keeps the client connected until ctx ends.
func (c *Client) Run(ctx context.Context) {
	for ctx.Err() == nil {
		if conn, err := c.Connect(ctx, nil); err == nil {
			for err == nil {
				_, err = conn.Receive(ctx)
			}
			conn.Close()
		}
		retry.Sleep(ctx, ReconnectPause)
	}
}

func (c *Client) openStream(ctx context.Context) (*stream, error) {
	dialing, cancel := context.WithTimeout(ctx, peerTimeout/2)
	defer cancel()
	conn, err := c.dial(dialing)
	if err != nil {
		return nil, err
	}
	_ = conn.SetDeadline(time.Now().Add(peerTimeout))
	buffered := bufio.NewReader(conn)
	if err := upgrade(ctx, conn, buffered); err != nil {
		_ = conn.Close()
		return nil, err
	}
	return newStream(conn, buffered), nil
}

// upgrade switches a new connection from HTTP to the link's protocol.
func upgrade(ctx context.Context, conn net.Conn, buffered *bufio.Reader) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, "https://control"+Path, nil)
	if err != nil {
		return err
	}
	req.Header = http.Header{"Connection": {"Upgrade"}, "Upgrade": {protocol}}
	if err := req.Write(conn); err != nil {
		return err
	}
	resp, err := http.ReadResponse(buffered, req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusSwitchingProtocols {
		return errors.New("the control process answered " + resp.Status)
	}
	return nil
}

// A connection is one connection of a client. It implements [Pool].
type connection struct {
	stream         *stream
	client         *Client
	dispatcherDone <-chan struct{}
	// pending holds the requests that wait for a reply, by ID. The client's mutex guards it.
	pending map[uint64]chan<- result
}

func (c *connection) Ask(demand Demand)     { c.stream.send(message{Ask: &demand}) }
func (c *connection) Report(usage []Usage)  { c.stream.send(message{Report: usage}) }
func (c *connection) Acknowledge(id uint64) { c.stream.send(message{Acknowledge: id}) }

func (c *connection) Return(instance string, slots int) {
	c.stream.send(message{Return: &returnedSlots{instance, slots}})
}

func (c *connection) MarkFailed(instance string, fault Fault) {
	c.stream.send(message{MarkFailed: &failedInstance{instance, fault}})
}

// Receive also passes replies to the requests that wait for them. It notices the end of ctx at the next heartbeat.
func (c *connection) Receive(ctx context.Context) ([]Notice, error) {
	for ctx.Err() == nil {
		m, err := c.stream.receive()
		if err != nil {
			return nil, err
		}
		if notice := m.notice(); notice != nil {
			return []Notice{notice}, nil
		}
		if m.Reply != nil {
			c.finishRequest(m.Reply.ID, result{reply: m.Reply})
		}
		if m.Draining {
			c.stopRequests(errNotSent)
		}
	}
	return nil, ctx.Err()
}

func (c *connection) Close() {
	c.stopRequests(errConnectionLost)
	select {
	case <-c.dispatcherDone:
		c.stream.send(message{Goodbye: true})
	default:
	}
	c.stream.close()
}
