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

// This file says what each token may do and see.

type bearerKey struct{}

func bearerOf(r *http.Request) v1.Token { return r.Context().Value(bearerKey{}).(v1.Token) }

// scopeOf is the namespace that a request reads, or is empty for all. All are those that its token reaches.
func scopeOf(r *http.Request) string { return cmp.Or(r.PathValue("namespace"), bearerOf(r).Namespace) }

func forbidden(t v1.Token, format string, args ...any) error {
	return refusal(http.StatusForbidden, metav1.StatusReasonForbidden, "token %s %s", t.Name, fmt.Sprintf(format, args...))
}

// admit returns a request's token, if that allows its method in its namespace.
func (a *API) admit(r *http.Request) (v1.Token, error) {
	t, err := a.Tokens.Identify(r)
	namespace, reads := r.PathValue("namespace"), r.Method == http.MethodGet || r.Method == http.MethodHead
	switch {
	case err != nil:
		return t, apierrors.NewUnauthorized(err.Error() + "; the server's own is in server.json in its data directory, or on Kubernetes in the Secret stoke-keys")
	case t.Access == v1.AccessCall:
		return t, forbidden(t, "is only for calling routes")
	case namespace != "" && len(validation.IsDNS1123Label(namespace)) > 0:
		return t, apierrors.NewBadRequest(fmt.Sprintf("%q cannot be a namespace: use lower-case letters, digits and '-'", namespace))
	case namespace != "" && !token.Reaches(t, namespace):
		return t, forbidden(t, "is for namespace %s, not %s; choose it with -n %[1]s", t.Namespace, namespace)
	case !reads && t.Access != v1.AccessFull:
		return t, forbidden(t, "is read-only")
	case !reads && t.Namespace != "" && a.Unconfined:
		return t, forbidden(t, "cannot write: %s", unconfined)
	}
	return t, nil
}

const unconfined = "this server's functions are not sandboxed, so code in one namespace would reach them all"

// unlimited keeps a handler for tokens that have no limit.
func unlimited(handle handler) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		if t := bearerOf(r); !token.Unlimited(t) {
			return forbidden(t, "has limits, so it cannot manage tokens")
		}
		return handle(w, r)
	}
}

// bound marks what a namespace's token writes, so that controllers do no more for it
// than that token may.
func bound(t v1.Token, obj v1.Object) error {
	if t.Namespace == "" {
		return nil
	}
	switch obj := obj.(type) {
	case *v1.Environment, *v1.Package, *v1.MessageQueueTrigger, *v1.Secret: // a Secret may name a trigger's broker
		obj.SetAnnotations(labels.Merge(obj.GetAnnotations(), labels.Set{kind.LimitedAnnotation: "true"}))
	case *v1.Function:
		if i := obj.Spec.Invocation; i != nil {
			none := &v1.Destination{}
			return cmp.Or(mayPublish(t, cmp.Or(i.OnSuccess, none).Topic), mayPublish(t, cmp.Or(i.OnFailure, none).Topic))
		}
	case *v1.HTTPTrigger:
		if c := obj.Spec.RouteConfig; len(obj.Spec.IngressConfig.Annotations) > 0 || (c != nil && len(c.Annotations) > 0) {
			return forbidden(t, "is for one namespace, and an Ingress's annotations act on the whole cluster's controller")
		}
	}
	return nil
}

// checkAllowLocal lets a namespace's token keep the local services that a function has been allowed, and add none.
func (a *API) checkAllowLocal(r *http.Request, obj v1.Object) error {
	t := bearerOf(r)
	fn, isFunction := obj.(*v1.Function)
	if !isFunction || len(fn.Spec.AllowLocal) == 0 || token.Unlimited(t) {
		return nil
	}
	var allowed []v1.LocalService
	stored, err := a.Store.Get(r.Context(), kind.Function, store.KeyOf(fn))
	if err == nil {
		allowed = stored.(*v1.Function).Spec.AllowLocal
		fn.ResourceVersion = cmp.Or(fn.ResourceVersion, stored.GetResourceVersion()) // so that the write cannot undo a revocation that comes first
	} else if !apierrors.IsNotFound(err) {
		return err
	}
	for _, service := range fn.Spec.AllowLocal {
		if !slices.Contains(allowed, service) {
			return forbidden(t, "is for one namespace, and only a token with no limit can set --allow-local %s", service)
		}
	}
	return nil
}

// mayPublish keeps a namespace's token to built-in topics.
func mayPublish(t v1.Token, to *v1.TopicReference) error {
	if t.Namespace != "" && to != nil && to.MessageQueueType != v1.QueueBuiltIn {
		return forbidden(t, "is for one namespace, and the server's brokers are shared by all; use a built-in topic")
	}
	return nil
}

// redact takes a Secret's values out, and leaves its keys.
func redact(obj v1.Object) v1.Object {
	if secret, ok := obj.(*v1.Secret); ok {
		for key := range secret.Data {
			secret.Data[key] = []byte{}
		}
		delete(secret.Annotations, corev1.LastAppliedConfigAnnotation) // kubectl's copy of them
		metav1.SetMetaDataAnnotation(&secret.ObjectMeta, v1.RedactedAnnotation, "true")
	}
	return obj
}
