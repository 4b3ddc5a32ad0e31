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
	"github.com/stokefn/stoke/internal/retry"
)

const (
	// dialTimeout limits how long a load is delayed by a pod that no longer exists.
	dialTimeout = 2 * time.Second
	// maxResponseBytes is how much of a sidecar's response the client reads.
	// The sidecar shares a pod with the user's function, so its responses are not trusted.
	maxResponseBytes = 1 << 20
)

// A Client sends the pool's requests to one sidecar. It keeps its connection open, so that a load does not wait for a TLS handshake.
type Client struct {
	address   string
	transport *http.Transport
}

// NewClient returns a client for the sidecar at an address. The client authenticates with poolKey,
// and accepts only a sidecar that has sidecarPublicKey. The caller must close the client.
func NewClient(address string, poolKey peer.Key, sidecarPublicKey string) *Client {
	// Frequent TCP keep-alive probes detect a failed node quickly, so that a load is not sent on a dead connection.
	keepAlive := net.KeepAliveConfig{Enable: true, Idle: 2 * time.Second, Interval: time.Second, Count: 3}
	dialer := &tls.Dialer{
		NetDialer: &net.Dialer{Timeout: dialTimeout, KeepAliveConfig: keepAlive},
		Config:    poolKey.Client(sidecarPublicKey),
	}
	transport := &http.Transport{DialTLSContext: dialer.DialContext, DisableCompression: true, MaxIdleConnsPerHost: 1}
	return &Client{address: address, transport: transport}
}

// Close closes the client's idle connection.
func (c *Client) Close() { c.transport.CloseIdleConnections() }

// AwaitReady waits until the sidecar and its runtime both accept connections.
// It retries while the sidecar is unreachable, but returns at once if the sidecar responds with an error.
func (c *Client) AwaitReady(ctx context.Context) error {
	backoff := retry.Backoff{First: 5 * time.Millisecond, Max: 200 * time.Millisecond}
	for {
		err := c.call(ctx, http.MethodGet, "/ready", nil, nil)
		if err == nil || errors.As(err, new(remoteError)) {
			return err
		}
		if !backoff.Wait(ctx) {
			return err
		}
	}
}

// State returns the sidecar's current state.
func (c *Client) State(ctx context.Context) (State, error) {
	var state State
	err := c.call(ctx, http.MethodGet, "/state", nil, &state)
	return state, err
}

// Load sends an archive to the sidecar, which loads the code into its runtime. Load returns the same errors as [fetcher.Fetcher.Load].
// If request and archive are nil, the sidecar only records the claim.
func (c *Client) Load(ctx context.Context, claim Claim, request *fetcher.LoadRequest, values map[string][]byte, archive io.Reader, limits limit.Set) (fetcher.Report, error) {
	header, err := json.Marshal(loadHeader{
		Claim:       claim,
		Request:     request,
		Values:      values,
		MaxUnpacked: limits.UnpackedSize.Max,
		MaxFiles:    limits.ArchiveFiles.Max,
	})
	if err != nil {
		return fetcher.Report{}, err
	}
	body := io.Reader(bytes.NewReader(append(header, '\n')))
	if archive != nil {
		body = io.MultiReader(body, archive)
	}
	var report fetcher.Report
	err = c.call(ctx, http.MethodPost, "/load", body, &report)
	return report, err
}

// AwaitBackgroundWork waits until the work that has outlasted the function's responses has ended, or until ctx ends.
func (c *Client) AwaitBackgroundWork(ctx context.Context) {
	_ = c.call(ctx, http.MethodGet, "/background-work", nil, nil) // A sidecar that cannot be reached has nothing to wait for.
}

// call sends one request to the sidecar. If result is not nil, the JSON response is decoded into it.
func (c *Client) call(ctx context.Context, method, path string, body io.Reader, result any) error {
	req, err := http.NewRequestWithContext(ctx, method, "https://"+c.address+path, body)
	if err != nil {
		return err
	}
	resp, err := c.transport.RoundTrip(req)
	if err != nil {
		return fmt.Errorf("%w: its fetcher: %w", fetcher.ErrUnreachable, err)
	}
	defer resp.Body.Close()
	data, err := io.ReadAll(io.LimitReader(resp.Body, maxResponseBytes))
	switch {
	case err != nil:
		return err
	case resp.StatusCode != http.StatusOK:
		remote := remoteError{Message: "the fetcher answered " + resp.Status}
		_ = json.Unmarshal(data, &remote)
		return remote
	case result != nil:
		return json.Unmarshal(data, result)
	}
	return nil
}

// VerifyKey returns an error unless the sidecar at an address proves, in a TLS handshake, that it owns publicKey.
// The caller needs no credential.
func VerifyKey(ctx context.Context, address, publicKey string) error {
	dialer := &tls.Dialer{Config: peer.NewKey().Client(publicKey)}
	conn, err := dialer.DialContext(ctx, "tcp", address)
	if err != nil {
		return err
	}
	_ = conn.Close() // Close may fail, because the sidecar rejects the throwaway client key and drops the connection
	return nil
}
