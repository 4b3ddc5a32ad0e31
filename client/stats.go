package client

import (
	"context"
	"net/http"
	"net/url"
	"time"

	v1 "github.com/stokefn/stoke/api/v1"
)

// StatsOptions say what to report on. Every field is optional.
type StatsOptions struct {
	Function string
	// Window is how far back to go: by default 15 minutes, and at most 24 hours.
	Window time.Duration
	// Step is the least time that a sample is to cover. The server has 10 seconds for
	// a window of up to 15 minutes, a minute up to 2 hours, and 15 minutes beyond.
	Step time.Duration
}

// Stats reports on the functions of a namespace, or of [AllNamespaces], that had calls or instances in a window.
func (c *Client) Stats(ctx context.Context, namespace string, opts StatsOptions) ([]v1.Stats, error) {
	var list items[v1.Stats]
	query := url.Values{"function": {opts.Function}, "window": {opts.Window.String()}, "step": {opts.Step.String()}}
	err := c.call(ctx, http.MethodGet, verbPath(namespace, "stats"), query, nil, &list)
	return list.Items, err
}
