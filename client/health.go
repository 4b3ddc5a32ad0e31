package client

import (
	"context"
	"net/http"
	"net/url"

	v1 "github.com/stokefn/stoke/api/v1"
)

// HealthOptions selects the objects that [Client.Health] reports on. An empty field matches every object.
type HealthOptions struct {
	// Kind is the name of a kind, such as "Function".
	Kind string
	Name string
}

// Health returns the server's assessment of the objects in a namespace, or in [AllNamespaces].
// It covers environments, packages, functions, aliases and triggers.
func (c *Client) Health(ctx context.Context, namespace string, opts HealthOptions) ([]v1.Health, error) {
	var list itemList[v1.Health]
	err := c.call(ctx, http.MethodGet, endpointPath(namespace, "health"), url.Values{"kind": {opts.Kind}, "name": {opts.Name}}, nil, &list)
	return list.Items, err
}
