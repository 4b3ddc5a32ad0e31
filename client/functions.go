package client

import (
	"cmp"
	"context"
	"io"
	"net/http"
	"net/url"
	"strings"

	v1 "github.com/stokefn/stoke/api/v1"
)

// An Invocation is a request to a function. Every field is optional.
type Invocation struct {
	// Version is a version's name or number, or an alias. The default is the one that serves.
	Version string
	// Method is GET by default.
	Method string
	// Path is what the function sees, percent-encoded.
	Path   string
	Query  url.Values
	Header http.Header
	Body   io.Reader
	// Async has the server store the call, and answer 202 with its id in X-Fission-Invocation-Id.
	Async bool
}

// Invoke calls a function, routed or not, and returns its response whatever the
// status. Unlike a public caller's, a failure's response includes its cause.
func (c *Client) Invoke(ctx context.Context, namespace, function string, call Invocation) (*http.Response, error) {
	if call.Version != "" {
		function += ":" + call.Version
	}
	path := verbPath(namespace, "functions", function, "invoke") + "/" + strings.TrimPrefix(call.Path, "/")
	req, err := c.newRequest(ctx, cmp.Or(call.Method, http.MethodGet), path, call.Query, call.Body)
	if err != nil {
		return nil, err
	}
	for name, values := range call.Header {
		switch name = http.CanonicalHeaderKey(name); name {
		case "Host":
			req.Host = call.Header.Get(name)
		case "Authorization":
			req.Header["X-Stoke-Authorization"] = values
		default:
			req.Header[name] = values
		}
	}
	if call.Async {
		req.Header.Set("X-Fission-Invoke-Mode", "async")
	}
	return c.http.Do(req)
}

// Load gives a function's latest version an instance, or fails with the reason
// why it cannot have one. A version that failed its trial load gets another.
func (c *Client) Load(ctx context.Context, namespace, function string) error {
	return c.call(ctx, http.MethodPost, verbPath(namespace, "functions", function, "load"), nil, nil, nil)
}

// Rebuild has a package's source built again, and returns once its status says so.
func (c *Client) Rebuild(ctx context.Context, namespace, pkg string) error {
	return c.call(ctx, http.MethodPost, verbPath(namespace, "packages", pkg, "rebuild"), nil, nil, nil)
}

// InstanceOptions narrow a list of instances.
type InstanceOptions struct {
	Function, Environment string
}

// Instances lists the live runtimes of a namespace, or of [AllNamespaces], oldest first.
func (c *Client) Instances(ctx context.Context, namespace string, opts InstanceOptions) ([]v1.Instance, error) {
	var list items[v1.Instance]
	query := url.Values{"function": {opts.Function}, "environment": {opts.Environment}}
	err := c.call(ctx, http.MethodGet, verbPath(namespace, "instances"), query, nil, &list)
	return list.Items, err
}
