package client

import (
	"context"
	"io"
	"net/http"

	v1 "github.com/stokefn/stoke/api/v1"
)

// UploadArchive streams an archive to a namespace. size is the archive's length in bytes, or -1 if the length is
// unknown. If size is given, the server can reject an archive that is too large before any of it is sent.
func (c *Client) UploadArchive(ctx context.Context, namespace string, content io.Reader, size int64) (v1.StoredArchive, error) {
	var stored v1.StoredArchive
	req, err := c.newRequest(ctx, http.MethodPost, endpointPath(namespace, "archives"), nil, io.NopCloser(content))
	if err != nil {
		return stored, err
	}
	req.ContentLength = size
	req.Header.Set("Content-Type", "application/octet-stream")
	req.Header.Set("Expect", "100-continue")
	err = c.sendAndDecode(req, &stored)
	return stored, err
}

// Archives lists a namespace's archives.
func (c *Client) Archives(ctx context.Context, namespace string) ([]v1.StoredArchive, error) {
	var list itemList[v1.StoredArchive]
	err := c.call(ctx, http.MethodGet, endpointPath(namespace, "archives"), nil, nil, &list)
	return list.Items, err
}

// OpenArchive returns a reader of an archive's content. The caller must close the reader.
func (c *Client) OpenArchive(ctx context.Context, namespace, id string) (io.ReadCloser, error) {
	return c.openStream(ctx, endpointPath(namespace, "archives", id), nil)
}

// DeleteArchive deletes an archive.
func (c *Client) DeleteArchive(ctx context.Context, namespace, id string, opts DeleteOptions) error {
	return c.call(ctx, http.MethodDelete, endpointPath(namespace, "archives", id), opts.query(), nil, nil)
}
