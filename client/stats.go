package client

import (
	"context"
	"net/http"
	"net/url"
	"time"

	v1 "github.com/stokefn/stoke/api/v1"
)

// StatsOptions selects the metrics that [Client.Stats] returns. Every field is optional.
type StatsOptions struct {
	Function string
	// Window is how far into the past the metrics go. The default is 15 minutes, and the maximum is 24 hours.
	Window time.Duration
	// Step is the minimum period that each sample covers. The server's finest step is 10 seconds for a window of up to
	// 15 minutes, one minute for a window of up to 2 hours, and 15 minutes for a longer window.
	Step time.Duration
}

// Stats returns the metrics of the functions in a namespace, or in [AllNamespaces]. It omits functions that had no
// calls and no instances during the window.
func (c *Client) Stats(ctx context.Context, namespace string, opts StatsOptions) ([]v1.Stats, error) {
	var list itemList[v1.Stats]
	query := url.Values{"function": {opts.Function}, "window": {opts.Window.String()}, "step": {opts.Step.String()}}
	err := c.call(ctx, http.MethodGet, endpointPath(namespace, "stats"), query, nil, &list)
	return list.Items, err
}
