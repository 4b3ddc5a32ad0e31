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
	// Version is the name or number of the version to call, or the name of an alias. The default is the serving
	// version.
	Version string
	// Method is GET by default.
	Method string
	// Path is the request path that the function sees. It must be percent-encoded.
	Path   string
	Query  url.Values
	Header http.Header
	Body   io.Reader
	// Async, if true, queues the call instead of waiting for it. The server responds with 202, and puts the call's ID
	// in the X-Fission-Invocation-Id header.
	Async bool
}

// Invoke calls a function, which does not need to have a route. It returns the response whatever its status code
// is. If the call fails, the response includes the cause, which is hidden from callers of a public route.
func (c *Client) Invoke(ctx context.Context, namespace, function string, call Invocation) (*http.Response, error) {
	if call.Version != "" {
		function += ":" + call.Version
	}
	path := endpointPath(namespace, "functions", function, "invoke") + "/" + strings.TrimPrefix(call.Path, "/")
	req, err := c.newRequest(ctx, cmp.Or(call.Method, http.MethodGet), path, call.Query, call.Body)
	if err != nil {
		return nil, err
	}
	for name, values := range call.Header {
		name = http.CanonicalHeaderKey(name)
		switch name {
		case "Host":
			req.Host = http.Header{name: values}.Get(name)
		case "Authorization":
			// The Authorization header already holds the API token, so the header meant for the function is sent under another name.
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

// Load waits until a function's latest version has an instance, or returns the reason why the version cannot load.
// If the version failed its trial load, Load tries it again.
func (c *Client) Load(ctx context.Context, namespace, function string) error {
	return c.call(ctx, http.MethodPost, endpointPath(namespace, "functions", function, "load"), nil, nil, nil)
}

// Rebuild queues a new build of a package's source. It returns once the package's status shows the build as
// pending.
func (c *Client) Rebuild(ctx context.Context, namespace, pkg string) error {
	return c.call(ctx, http.MethodPost, endpointPath(namespace, "packages", pkg, "rebuild"), nil, nil, nil)
}

// InstanceOptions filters a list of instances. An empty field matches every instance.
type InstanceOptions struct {
	Function, Environment string
}

// Instances lists the warm runtimes and the instances in a namespace, or in [AllNamespaces], oldest first.
func (c *Client) Instances(ctx context.Context, namespace string, opts InstanceOptions) ([]v1.Instance, error) {
	var list itemList[v1.Instance]
	query := url.Values{"function": {opts.Function}, "environment": {opts.Environment}}
	err := c.call(ctx, http.MethodGet, endpointPath(namespace, "instances"), query, nil, &list)
	return list.Items, err
}
