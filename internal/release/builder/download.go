package builder

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"syscall"
	"time"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/storage/blob"
)

// downloadIdleTimeout is how long a download may wait for its connection, or for its next byte.
const downloadIdleTimeout = 30 * time.Second

// unrestrictedClient downloads archives from any address.
var unrestrictedClient = &http.Client{Transport: newTransport(http.ProxyFromEnvironment, nil)}

// newTransport returns a transport whose connections time out when they are idle.
// If control is not nil, it is called before each connection is made, and may refuse the address.
func newTransport(proxy func(*http.Request) (*url.URL, error), control func(network, address string, _ syscall.RawConn) error) *http.Transport {
	dial := func(ctx context.Context, network, address string) (net.Conn, error) {
		dialer := net.Dialer{Timeout: downloadIdleTimeout, Control: control}
		conn, err := dialer.DialContext(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return idleTimeoutConn{conn}, nil
	}
	return &http.Transport{Proxy: proxy, DisableKeepAlives: true, DialContext: dial}
}

// An idleTimeoutConn is a connection whose Read fails if no data arrives within downloadIdleTimeout.
type idleTimeoutConn struct{ net.Conn }

func (c idleTimeoutConn) Read(p []byte) (int, error) {
	if err := c.SetReadDeadline(time.Now().Add(downloadIdleTimeout)); err != nil {
		return 0, err
	}
	return c.Conn.Read(p)
}

// download copies a package's archive from its URL to the blob store, and returns the archive's SHA-256 sum.
func (c *Controller) download(ctx context.Context, pkg *v1.Package) (string, error) {
	code := kind.CodeOf(pkg)
	client := unrestrictedClient
	if kind.IsLimited(pkg) {
		client = guardedClient
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, code.URL, nil)
	if err != nil {
		return "", err
	}
	sum, err := c.fetchToBlobStore(client, req, pkg.Namespace, code.Checksum.Sum)
	if err == nil {
		return sum, nil
	}
	// The error is shown in the package's status, so leave out the URL's query and credentials, which may be secret.
	if urlErr, ok := errors.AsType[*url.Error](err); ok {
		err = urlErr.Err
	}
	return "", fmt.Errorf("download %s://%s%s: %w", req.URL.Scheme, req.URL.Host, req.URL.Path, err)
}

// fetchToBlobStore sends a request, stores the response's body, and returns the body's SHA-256 sum.
// If wantSum is not empty, the body must match it.
func (c *Controller) fetchToBlobStore(client *http.Client, req *http.Request, namespace, wantSum string) (string, error) {
	resp, err := client.Do(req)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return "", errors.New("the server answered " + resp.Status)
	}
	if err := c.Limits.Archive.Check(resp.ContentLength); err != nil {
		return "", err
	}
	body := c.Limits.Archive.Reader(resp.Body)
	info, err := c.Blobs.Put(req.Context(), namespace, blob.Verify(body, wantSum))
	return info.Sum, err
}
