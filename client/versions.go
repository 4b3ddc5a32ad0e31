package client

import (
	"context"
	"net/http"
	"net/url"

	v1 "github.com/stokefn/stoke/api/v1"
)

// Rollback gives a function the code and settings of a version, by name or number, and
// returns it as it is then stored. With no version it goes back one release: to the version
// that serves if a later one is failing or on its way, and otherwise to the one before that.
func (c *Client) Rollback(ctx context.Context, namespace, function, version string) (*v1.Function, error) {
	fn := new(v1.Function)
	err := c.call(ctx, http.MethodPost, verbPath(namespace, "functions", function, "rollback"), url.Values{"to": {version}}, nil, fn)
	return fn, err
}

// PublishVersion marks the version that serves a function with [v1.PublishedAnnotation], and returns it.
func (c *Client) PublishVersion(ctx context.Context, namespace, function, description string) (*v1.FunctionVersion, error) {
	version := new(v1.FunctionVersion)
	err := c.call(ctx, http.MethodPost, verbPath(namespace, "functions", function, "publish"), url.Values{"description": {description}}, nil, version)
	return version, err
}
