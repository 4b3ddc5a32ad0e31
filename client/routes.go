package client

import (
	"context"
	"net/http"
)

// RouteURL returns the URL at which a route answers. The path is the route's prefix or template, as written.
func (c *Client) RouteURL(ctx context.Context, namespace, route string) (string, error) {
	var answer struct {
		URL string `json:"url"`
	}
	err := c.call(ctx, http.MethodGet, endpointPath(namespace, "httptriggers", route, "url"), nil, nil, &answer)
	return answer.URL, err
}
