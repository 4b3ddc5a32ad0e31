package client

import (
	"context"
	"net/http"

	"k8s.io/apimachinery/pkg/runtime"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/kind"
)

// NewChange returns a change for a release. action is one of the actions of [v1.Change].
// fields lists the fields to take from obj, for the actions that take fields.
func NewChange(action string, obj v1.Object, fields ...string) v1.Change {
	copied := obj.DeepCopyObject().(v1.Object)
	kind.Of(obj).SetTypeMeta(copied)
	return v1.Change{Action: action, Object: runtime.RawExtension{Object: copied}, Fields: fields}
}

// Submit starts a release, and returns it with its name and number. The server finishes the release without the client.
// Upload the archives that the release's packages name before you submit it.
func (c *Client) Submit(ctx context.Context, namespace string, spec v1.ReleaseSpec) (*v1.Release, error) {
	return c.Releases(namespace).Create(ctx, &v1.Release{Spec: spec})
}

// AwaitRelease waits until a release has ended, and returns its last state. A failed release is not an error:
// its phase is [v1.ReleaseFailed], and its Ready condition gives the cause.
func (c *Client) AwaitRelease(ctx context.Context, release *v1.Release) (*v1.Release, error) {
	return c.Releases(release.Namespace).Await(ctx, release.Name, (*v1.Release).HasEnded)
}

// PreviewRelease returns what a release would change, or the reason why it would be refused. It changes nothing, and builds nothing.
func (c *Client) PreviewRelease(ctx context.Context, namespace string, spec v1.ReleaseSpec) (v1.ReleasePreview, error) {
	var preview v1.ReleasePreview
	err := c.call(ctx, http.MethodPost, endpointPath(namespace, "releases", "preview"), nil, &v1.Release{Spec: spec}, &preview)
	return preview, err
}

// CancelRelease asks the server to end a release that is queued, building, loading or in a canary.
// It does not wait for the release to end. A release that is already switching is finished anyway.
func (c *Client) CancelRelease(ctx context.Context, namespace, name string) error {
	return c.call(ctx, http.MethodPost, endpointPath(namespace, "releases", name, "cancel"), nil, nil, nil)
}
