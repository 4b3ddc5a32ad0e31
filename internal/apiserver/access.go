package apiserver

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/auth/token"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/resource/store"
)

// This file decides what each token may do and see.

type tokenContextKey struct{}

// requestToken returns the token that a request was authorized with.
func requestToken(r *http.Request) v1.Token { return r.Context().Value(tokenContextKey{}).(v1.Token) }

// namespaceToRead returns the namespace in the request's path, or else the namespace that the request's token is limited to.
// An empty result means all namespaces.
func namespaceToRead(r *http.Request) string {
	return cmp.Or(r.PathValue("namespace"), requestToken(r).Namespace)
}

// forbidden returns a 403 error. Its message is "token NAME" followed by the formatted text.
func forbidden(caller v1.Token, format string, args ...any) error {
	return newStatusError(http.StatusForbidden, metav1.StatusReasonForbidden, "token %s %s", caller.Name, fmt.Sprintf(format, args...))
}

// authorize returns the request's token. It returns an error unless the token allows the request's method in the request's namespace.
func (a *API) authorize(r *http.Request) (v1.Token, error) {
	caller, err := a.Tokens.Identify(r)
	if err != nil {
		const hint = "if it was revoked, run 'stoke login' with a new token; the server's own token is in server.json in its data directory, or on Kubernetes in the Secret stoke-keys"
		return caller, apierrors.NewUnauthorized(err.Error() + "; " + hint)
	}
	namespace := r.PathValue("namespace")
	isWrite := r.Method != http.MethodGet && r.Method != http.MethodHead
	switch {
	case caller.Access == v1.AccessCall:
		return caller, forbidden(caller, "is only for calling routes")
	case namespace != "" && len(validation.IsDNS1123Label(namespace)) > 0:
		return caller, apierrors.NewBadRequest(fmt.Sprintf("%q cannot be a namespace: use lower-case letters, digits and '-'", namespace))
	case namespace != "" && !token.CoversNamespace(caller, namespace):
		return caller, forbidden(caller, "is for namespace %s, not %s; choose it with -n %[1]s", caller.Namespace, namespace)
	case isWrite && caller.Access != v1.AccessFull:
		return caller, forbidden(caller, "is read-only")
	case isWrite && caller.Namespace != "" && a.Unsandboxed:
		return caller, forbidden(caller, "cannot write: %s", unsandboxedReason)
	}
	return caller, nil
}

// unsandboxedReason explains why an unsandboxed server accepts no write from a token that is limited to one namespace.
const unsandboxedReason = "this server's functions are not sandboxed, so code in one namespace could reach every namespace"

// requireUnlimitedToken wraps a handler that manages tokens.
// The wrapper refuses a token that is limited to one namespace, lacks full access, or has an expiry time.
func requireUnlimitedToken(handle handler) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		if caller := requestToken(r); !token.IsUnlimited(caller) {
			return forbidden(caller, "has limits, so it cannot manage tokens")
		}
		return handle(w, r)
	}
}

// applyNamespaceLimits prevents a token that is limited to one namespace from gaining rights through an object that it writes.
// It returns an error for a setting that acts outside the namespace.
// On other objects it sets [kind.LimitedAnnotation], which makes the controllers apply the token's limits.
func applyNamespaceLimits(caller v1.Token, obj v1.Object) error {
	if caller.Namespace == "" {
		return nil
	}
	switch obj := obj.(type) {
	case *v1.Environment, *v1.Package, *v1.MessageQueueTrigger, *v1.Secret:
		// Secrets are included because a Secret can hold the address of a trigger's broker.
		obj.SetAnnotations(labels.Merge(obj.GetAnnotations(), labels.Set{kind.LimitedAnnotation: "true"}))
	case *v1.Function:
		for _, destination := range destinationsOf(obj) {
			if err := checkCanPublish(caller, destination.Topic); err != nil {
				return err
			}
		}
	case *v1.HTTPTrigger:
		if hasIngressAnnotations(obj) {
			return forbidden(caller, "is for one namespace, and an Ingress's annotations act on the whole cluster's controller")
		}
	}
	return nil
}

// destinationsOf returns the destinations that a function has for the results of its asynchronous calls.
func destinationsOf(fn *v1.Function) []*v1.Destination {
	invocation := fn.Spec.Invocation
	if invocation == nil {
		return nil
	}
	destinations := []*v1.Destination{invocation.OnSuccess, invocation.OnFailure}
	return slices.DeleteFunc(destinations, func(destination *v1.Destination) bool { return destination == nil })
}

func hasIngressAnnotations(route *v1.HTTPTrigger) bool {
	if len(route.Spec.IngressConfig.Annotations) > 0 {
		return true
	}
	return route.Spec.RouteConfig != nil && len(route.Spec.RouteConfig.Annotations) > 0
}

// checkAllowLocal returns an error if a token with limits adds a service to a function's AllowLocal list.
// Such a token may keep the services that the stored function already has.
func (a *API) checkAllowLocal(r *http.Request, obj v1.Object) error {
	caller := requestToken(r)
	fn, isFunction := obj.(*v1.Function)
	if !isFunction || len(fn.Spec.AllowLocal) == 0 || token.IsUnlimited(caller) {
		return nil
	}
	stored, err := a.Store.Get(r.Context(), kind.Function, store.KeyOf(fn))
	if err != nil && !apierrors.IsNotFound(err) {
		return err
	}
	var allowed []v1.LocalService
	if err == nil {
		allowed = stored.(*v1.Function).Spec.AllowLocal
		// With a resource version, the write fails if the function changes first.
		// Otherwise the write could restore a service that someone has just removed.
		fn.ResourceVersion = cmp.Or(fn.ResourceVersion, stored.GetResourceVersion())
	}
	for _, service := range fn.Spec.AllowLocal {
		if !slices.Contains(allowed, service) {
			return forbidden(caller, "is limited to one namespace or has an expiry, and only a token with no limit can set --allow-local %s", service)
		}
	}
	return nil
}

// checkCanPublish returns an error if the token is limited to one namespace and the topic is on an external broker.
// The topic may be nil.
func checkCanPublish(caller v1.Token, topic *v1.TopicReference) error {
	isExternal := topic != nil && topic.MessageQueueType != v1.QueueBuiltIn
	if caller.Namespace != "" && isExternal {
		return forbidden(caller, "is for one namespace, and the server's brokers are shared by all namespaces; use a built-in topic")
	}
	return nil
}

// redactSecret empties the values of a Secret in place, and keeps its keys. It does nothing to other kinds of object.
func redactSecret(obj v1.Object) {
	secret, isSecret := obj.(*v1.Secret)
	if !isSecret {
		return
	}
	for key := range secret.Data {
		secret.Data[key] = []byte{}
	}
	// kubectl keeps a copy of the values in this annotation.
	delete(secret.Annotations, corev1.LastAppliedConfigAnnotation)
	metav1.SetMetaDataAnnotation(&secret.ObjectMeta, v1.RedactedAnnotation, "true")
}
