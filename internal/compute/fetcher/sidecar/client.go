package sidecar

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"

	"github.com/stokefn/stoke/internal/auth/peer"
	"github.com/stokefn/stoke/internal/compute/fetcher"
	"github.com/stokefn/stoke/internal/limit"
)

// dialTimeout is how long a pod that has vanished can hold up a load.
const dialTimeout = 2 * time.Second

// A Client drives one sidecar. It keeps its connection, so that a load waits for no handshake.
type Client struct {
	address   string
	transport *http.Transport
}

// NewClient returns the pool's client of the sidecar with a public key. It must be closed.
func NewClient(address string, pool peer.Key, public string) *Client {
	// A load must not be sent down a connection to a node that has been lost.
	probes := net.KeepAliveConfig{Enable: true, Idle: 2 * time.Second, Interval: time.Second, Count: 3}
	dialer := &tls.Dialer{NetDialer: &net.Dialer{Timeout: dialTimeout, KeepAliveConfig: probes}, Config: pool.Client(public)}
	return &Client{address, &http.Transport{DialTLSContext: dialer.DialContext, DisableCompression: true, MaxIdleConnsPerHost: 1}}
}

// Close drops the connection.
func (c *Client) Close() { c.transport.CloseIdleConnections() }

// AwaitReady returns once the sidecar and its runtime both accept connections.
func (c *Client) AwaitReady(ctx context.Context) error {
	for pause := 5 * time.Millisecond; ; pause = min(2*pause, 200*time.Millisecond) {
		err := c.call(ctx, http.MethodGet, "/ready", nil, nil)
		if err == nil || errors.As(err, new(verdict)) {
			return err
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return err
		}
	}
}

// State asks the sidecar for its state.
func (c *Client) State(ctx context.Context) (state State, err error) {
	err = c.call(ctx, http.MethodGet, "/state", nil, &state)
	return state, err
}

// Load has the runtime load an archive, and fails as [fetcher.Fetcher.Load] does.
// With no order and no archive it only records the claim.
func (c *Client) Load(ctx context.Context, claim Claim, order *fetcher.Order, values map[string][]byte, archive io.Reader, limits limit.Set) error {
	head, err := json.Marshal(load{claim, order, values, limits.Unpacked.Max, limits.Files.Max})
	if err != nil {
		return err
	}
	body := io.Reader(bytes.NewReader(append(head, '\n')))
	if archive != nil {
		body = io.MultiReader(body, archive)
	}
	return c.call(ctx, http.MethodPost, "/load", body, nil)
}

func (c *Client) call(ctx context.Context, method, path string, body io.Reader, out any) error {
	req, err := http.NewRequestWithContext(ctx, method, "https://"+c.address+path, body)
	if err != nil {
		return err
	}
	resp, err := c.transport.RoundTrip(req)
	if err != nil {
		return fmt.Errorf("%w: its fetcher: %w", fetcher.ErrUnreachable, err)
	}
	defer resp.Body.Close()
	// The function shares a pod with the sidecar, so its answers are not trusted to be small.
	data, err := io.ReadAll(io.LimitReader(resp.Body, 1<<20))
	switch {
	case err != nil:
		return err
	case resp.StatusCode != http.StatusOK:
		v := verdict{Message: "the fetcher answered " + resp.Status}
		_ = json.Unmarshal(data, &v)
		return v
	case out != nil:
		return json.Unmarshal(data, out)
	}
	return nil
}

// Confirm checks that the sidecar at an address holds a key. Anyone may ask.
func Confirm(ctx context.Context, address, public string) error {
	conn, err := (&tls.Dialer{Config: peer.NewKey().Client(public)}).DialContext(ctx, "tcp", address)
	if err == nil {
		_ = conn.Close() // the sidecar has refused the stranger by now
	}
	return err
}
