// Package client is a Go client of Stoke's API.
//
// An error that the server reports is a Kubernetes Status, which the functions
// of k8s.io/apimachinery/pkg/api/errors, such as IsNotFound, can test.
package client

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilnet "k8s.io/apimachinery/pkg/util/net"

	v1 "github.com/stokefn/stoke/api/v1"
)

// Config says how to reach a server.
type Config struct {
	// Server is the API's URL, such as http://127.0.0.1:8889.
	Server string
	Token  string
	// Transport, if set, replaces http.DefaultTransport.
	Transport http.RoundTripper
	// Warn, if set, is given each warning that the server sends.
	Warn func(message string)
}

// A Client talks to one server. It is safe for concurrent use.
type Client struct {
	config Config
	http   *http.Client
}

// New returns a client. It makes no request.
func New(config Config) (*Client, error) {
	if u, err := url.Parse(config.Server); err != nil || (u.Scheme != "http" && u.Scheme != "https") || u.Host == "" {
		return nil, fmt.Errorf("the server must be a URL such as http://127.0.0.1:8889, not %q", config.Server)
	}
	config.Server = strings.TrimRight(config.Server, "/")
	return &Client{config: config, http: &http.Client{
		Transport: config.Transport,
		// A function's redirect is its answer, and the token must not follow it.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}, nil
}

// Info describes the server.
func (c *Client) Info(ctx context.Context) (v1.ServerInfo, error) {
	var info v1.ServerInfo
	err := c.call(ctx, http.MethodGet, "/apis/stoke/v1/info", nil, nil, &info)
	return info, err
}

// Checks says how each part of the platform fares.
func (c *Client) Checks(ctx context.Context) ([]v1.Check, error) {
	var list items[v1.Check]
	err := c.call(ctx, http.MethodGet, "/apis/stoke/v1/checks", nil, nil, &list)
	return list.Items, err
}

// verbPath returns the path of one of Stoke's own verbs.
func verbPath(namespace string, segments ...string) string {
	path := "/apis/stoke/v1"
	if namespace != AllNamespaces {
		path += "/namespaces/" + url.PathEscape(namespace)
	}
	for _, segment := range segments {
		path += "/" + url.PathEscape(segment)
	}
	return path
}

func (c *Client) newRequest(ctx context.Context, method, path string, query url.Values, body io.Reader) (*http.Request, error) {
	if len(query) > 0 {
		path += "?" + query.Encode()
	}
	req, err := http.NewRequestWithContext(ctx, method, c.config.Server+path, body)
	if err != nil {
		return nil, err
	}
	req.Header.Set("Authorization", "Bearer "+c.config.Token)
	return req, nil
}

// call sends in and decodes the answer into out. Either may be nil.
func (c *Client) call(ctx context.Context, method, path string, query url.Values, in, out any) error {
	var body io.Reader
	if in != nil {
		data, err := json.Marshal(in)
		if err != nil {
			return err
		}
		body = bytes.NewReader(data)
	}
	req, err := c.newRequest(ctx, method, path, query, body)
	if err != nil {
		return err
	}
	req.Header.Set("Content-Type", "application/json")
	return c.exchange(req, out)
}

func (c *Client) exchange(req *http.Request, out any) error {
	body, err := c.do(req)
	if err != nil {
		return err
	}
	defer body.Close()
	data, err := io.ReadAll(body)
	if err != nil || out == nil {
		return err
	}
	if err := json.Unmarshal(data, out); err != nil {
		return fmt.Errorf("%s does not answer as Stoke's API does: %w", c.config.Server, err)
	}
	return nil
}

// open returns the body of a GET, to be read as it arrives.
func (c *Client) open(ctx context.Context, path string, query url.Values) (io.ReadCloser, error) {
	req, err := c.newRequest(ctx, http.MethodGet, path, query, nil)
	if err != nil {
		return nil, err
	}
	return c.do(req)
}

// do returns the body of a successful response.
func (c *Client) do(req *http.Request) (io.ReadCloser, error) {
	resp, err := c.http.Do(req)
	if err != nil {
		return nil, err
	}
	if c.config.Warn != nil {
		warnings, _ := utilnet.ParseWarningHeaders(resp.Header["Warning"])
		for _, warning := range warnings {
			c.config.Warn(warning.Text)
		}
	}
	if resp.StatusCode < http.StatusMultipleChoices {
		return resp.Body, nil
	}
	defer resp.Body.Close()
	var status metav1.Status
	if json.NewDecoder(io.LimitReader(resp.Body, 1<<20)).Decode(&status) != nil || status.Kind != "Status" {
		return nil, fmt.Errorf("%s answered %s, and not as Stoke's API does; is it the API's address?", c.config.Server, resp.Status)
	}
	return nil, &apierrors.StatusError{ErrStatus: status}
}

// items is how the server lists things that are not resources.
type items[T any] struct {
	Items []T `json:"items"`
}
