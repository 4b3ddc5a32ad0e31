package client

import (
	"context"
	"net/http"
	"net/url"
	"strconv"

	v1 "github.com/stokefn/stoke/api/v1"
)

// Rollback restores a function's code and settings from a version, which is given by name or by number. It returns
// the function once that version serves. If ctx ends first, the rollback goes on in the server.
//
// If version is empty, Rollback goes back one release. If a newer version has failed or is still being released,
// that means the serving version. Otherwise it means the version that served before the serving version.
func (c *Client) Rollback(ctx context.Context, namespace, function, version string) (*v1.Function, error) {
	fn := new(v1.Function)
	err := c.call(ctx, http.MethodPost, endpointPath(namespace, "functions", function, "rollback"), url.Values{"to": {version}}, nil, fn)
	return fn, err
}

// PublishVersion marks a function's serving version with [v1.PublishedAnnotation], and returns that version.
func (c *Client) PublishVersion(ctx context.Context, namespace, function, description string) (*v1.FunctionVersion, error) {
	version := new(v1.FunctionVersion)
	err := c.call(ctx, http.MethodPost, endpointPath(namespace, "functions", function, "publish"), url.Values{"description": {description}}, nil, version)
	return version, err
}

// VersionHistory returns a function's versions, and the version that [Client.Rollback] would restore by default.
func (c *Client) VersionHistory(ctx context.Context, namespace, function string) (v1.VersionHistory, error) {
	var history v1.VersionHistory
	err := c.call(ctx, http.MethodGet, endpointPath(namespace, "functions", function, "versions"), nil, nil, &history)
	return history, err
}

// DeleteOldVersions applies a function's retention rule immediately, and returns the names of the deleted versions.
// If keep is not zero, it is used in place of the number of versions that the function retains.
func (c *Client) DeleteOldVersions(ctx context.Context, namespace, function string, keep int) ([]string, error) {
	query := url.Values{}
	if keep != 0 {
		query.Set("keep", strconv.Itoa(keep))
	}
	var deleted itemList[string]
	err := c.call(ctx, http.MethodDelete, endpointPath(namespace, "functions", function, "versions"), query, nil, &deleted)
	return deleted.Items, err
}
