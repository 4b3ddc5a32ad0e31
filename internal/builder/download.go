package builder

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"time"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/blob"
)

var downloader = &http.Client{Transport: &http.Transport{
	DialContext:       dial,
	Proxy:             http.ProxyFromEnvironment,
	DisableKeepAlives: true,
}}

// silence is how long a download may wait for its next byte.
const silence = 30 * time.Second

func dial(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := (&net.Dialer{Timeout: silence}).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	return impatientConn{conn}, nil
}

type impatientConn struct{ net.Conn }

func (c impatientConn) Read(p []byte) (int, error) {
	if err := c.SetReadDeadline(time.Now().Add(silence)); err != nil {
		return 0, err
	}
	return c.Conn.Read(p)
}

// download copies an archive from its URL to the blob store, and returns its sum.
func (c *Controller) download(ctx context.Context, namespace string, a *v1.Archive) (string, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, a.URL, nil)
	if err != nil {
		return "", err
	}
	sum, err := c.save(req, namespace, a.Checksum.Sum)
	if err == nil {
		return sum, nil
	}
	// The message goes into a status, and a URL's query and user may be secrets.
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		err = wrapped.Err
	}
	return "", fmt.Errorf("download %s://%s%s: %w", req.URL.Scheme, req.URL.Host, req.URL.Path, err)
}

func (c *Controller) save(req *http.Request, namespace, sum string) (string, error) {
	resp, err := downloader.Do(req)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return "", errors.New("the server answered " + resp.Status)
	}
	if err := c.limits.Archive.Check(resp.ContentLength); err != nil {
		return "", err
	}
	info, err := c.blobs.Put(req.Context(), namespace, blob.Verify(c.limits.Archive.Reader(resp.Body), sum))
	return info.Sum, err
}
