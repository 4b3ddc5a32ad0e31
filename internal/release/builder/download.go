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

var downloader = &http.Client{Transport: transport(http.ProxyFromEnvironment, nil)}

func transport(proxy func(*http.Request) (*url.URL, error), control func(network, address string, _ syscall.RawConn) error) *http.Transport {
	return &http.Transport{Proxy: proxy, DisableKeepAlives: true, DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := (&net.Dialer{Timeout: silence, Control: control}).DialContext(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return impatientConn{conn}, nil
	}}
}

// silence is how long a download may wait for its next byte.
const silence = 30 * time.Second

type impatientConn struct{ net.Conn }

func (c impatientConn) Read(p []byte) (int, error) {
	if err := c.SetReadDeadline(time.Now().Add(silence)); err != nil {
		return 0, err
	}
	return c.Conn.Read(p)
}

// download copies a package's archive from its URL to the blob store, and returns its sum.
func (c *Controller) download(ctx context.Context, pkg *v1.Package) (string, error) {
	a, client := kind.CodeOf(pkg), downloader
	if kind.IsLimited(pkg) {
		client = outwardDownloader
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, a.URL, nil)
	if err != nil {
		return "", err
	}
	sum, err := c.save(client, req, pkg.Namespace, a.Checksum.Sum)
	if err == nil {
		return sum, nil
	}
	// The message goes into a status, and a URL's query and user may be secrets.
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		err = wrapped.Err
	}
	return "", fmt.Errorf("download %s://%s%s: %w", req.URL.Scheme, req.URL.Host, req.URL.Path, err)
}

func (c *Controller) save(client *http.Client, req *http.Request, namespace, sum string) (string, error) {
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
	info, err := c.Blobs.Put(req.Context(), namespace, blob.Verify(c.Limits.Archive.Reader(resp.Body), sum))
	return info.Sum, err
}
