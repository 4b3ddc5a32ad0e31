package admission

import (
	"crypto/hmac"
	"crypto/sha256"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/kind"
)

// A RouteKey signs the routes with a host that a token for all namespaces has written.
// Such a route may take requests from another namespace's route that has no host.
//
// A plain annotation would not be enough, because anyone who may use kubectl in a namespace could add it.
type RouteKey []byte

// Sign adds the signature to a route that has a host, if the token is for all namespaces. Otherwise it removes any signature.
func (key RouteKey) Sign(caller v1.Token, route *v1.HTTPTrigger) {
	delete(route.Annotations, kind.RouteSignatureAnnotation)
	if caller.Namespace == "" && route.Spec.Host != "" {
		metav1.SetMetaDataAnnotation(&route.ObjectMeta, kind.RouteSignatureAnnotation, key.signatureOf(route))
	}
}

// HasSigned reports whether a route was signed with the host, the path and the methods that it has now.
func (key RouteKey) HasSigned(route *v1.HTTPTrigger) bool {
	return hmac.Equal([]byte(route.Annotations[kind.RouteSignatureAnnotation]), []byte(key.signatureOf(route)))
}

func (key RouteKey) signatureOf(route *v1.HTTPTrigger) string {
	spec := &route.Spec
	mac := hmac.New(sha256.New, key)
	fmt.Fprintf(mac, "route %q %q", []string{route.Namespace, route.Name, spec.Host, spec.Prefix, spec.RelativeURL, spec.Method}, spec.Methods)
	return fmt.Sprintf("%.16x", mac.Sum(nil))
}
