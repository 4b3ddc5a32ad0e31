package client

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"iter"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	v1 "github.com/stokefn/stoke/api/v1"
)

// An Invocation is a request to a function. Every field is optional.
type Invocation struct {
	// Version is a version's name or number. The default is the one that serves.
	Version string
	// Method is GET by default.
	Method string
	// Path is what the function sees, percent-encoded.
	Path   string
	Query  url.Values
	Header http.Header
	Body   io.Reader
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

// Instances lists a namespace's live runtimes, oldest first.
func (c *Client) Instances(ctx context.Context, namespace string, opts InstanceOptions) ([]v1.Instance, error) {
	var list items[v1.Instance]
	query := url.Values{"function": {opts.Function}, "environment": {opts.Environment}}
	err := c.call(ctx, http.MethodGet, verbPath(namespace, "instances"), query, nil, &list)
	return list.Items, err
}

// LogOptions select from a function's log.
type LogOptions struct {
	// Tail is how many of the last lines to begin with. Nil means 20.
	Tail *int
	// Follow goes on with lines as they are written.
	Follow bool
	// Instance, if set, selects one instance's lines.
	Instance string
}

// Logs yields a function's output, oldest first.
func (c *Client) Logs(ctx context.Context, namespace, function string, opts LogOptions) iter.Seq2[v1.LogEntry, error] {
	return func(yield func(v1.LogEntry, error) bool) {
		query := url.Values{"follow": {strconv.FormatBool(opts.Follow)}, "instance": {opts.Instance}}
		if opts.Tail != nil {
			query.Set("tail", strconv.Itoa(*opts.Tail))
		}
		body, err := c.open(ctx, verbPath(namespace, "functions", function, "logs"), query)
		if err != nil {
			yield(v1.LogEntry{}, err)
			return
		}
		defer body.Close()
		for decoder := json.NewDecoder(body); ; {
			var entry v1.LogEntry
			err := decoder.Decode(&entry)
			if errors.Is(err, io.EOF) || !yield(entry, err) || err != nil {
				return
			}
		}
	}
}
