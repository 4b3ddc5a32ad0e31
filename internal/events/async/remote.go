package async

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/stokefn/stoke/internal/auth/peer"
	"github.com/stokefn/stoke/internal/events/event"
	"github.com/stokefn/stoke/internal/failure"
	"github.com/stokefn/stoke/internal/sleep"
)

// Path is where [Calls] is served to routers in other processes.
const Path = "/calls/v1"

const (
	keyHeader = "Dedup-Key"
	// absence is how long a call waits for a control process that is restarting.
	absence = 10 * time.Second
)

type receipt struct {
	ID      string
	Failure *failure.Error
}

// ServeHTTP stores a router's call. Whoever serves it authenticates callers.
func (c *Calls) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var e event.Event
	data, err := io.ReadAll(r.Body)
	if err == nil {
		err = event.Unmarshal(data, &e)
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	id, err := c.Store(r.Context(), &e, r.Header.Get(keyHeader))
	f, _ := errors.AsType[*failure.Error](err)
	_ = json.NewEncoder(w).Encode(receipt{id, f}) // the router may have gone
}

// Remote returns a [Calls.Store] that is carried out by the control process at an address.
func Remote(address string, config *tls.Config) func(context.Context, *event.Event, string) (string, error) {
	transport := peer.Transport(config)
	transport.MaxConnsPerHost, transport.MaxIdleConnsPerHost, transport.IdleConnTimeout = 64, 64, time.Minute
	client := &http.Client{Timeout: 3 * absence, Transport: transport}
	return func(ctx context.Context, e *event.Event, dedupKey string) (string, error) {
		body := event.Marshal(e)
		for until := time.Now().Add(absence); ; sleep.For(ctx, 250*time.Millisecond) {
			r, err := post(ctx, client, "https://"+address+Path, body, dedupKey)
			switch {
			case err == nil && r.Failure != nil:
				return "", r.Failure
			case err == nil:
				return r.ID, nil
			case !peer.NeverArrived(err) || ctx.Err() != nil || time.Now().After(until):
				return "", failure.QueueUnavailable.New("the call could not be stored").Because(err.Error())
			}
		}
	}
}

func post(ctx context.Context, client *http.Client, url string, body []byte, dedupKey string) (r receipt, err error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(body))
	if err != nil {
		return r, err
	}
	req.Header.Set(keyHeader, dedupKey)
	resp, err := client.Do(req)
	if err != nil {
		return r, err
	}
	defer resp.Body.Close()
	data, err := io.ReadAll(resp.Body)
	if resp.StatusCode != http.StatusOK {
		return r, errors.New("the control process answered " + resp.Status)
	} else if err == nil {
		err = json.Unmarshal(data, &r)
	}
	return r, err
}
