package apiserver

import (
	"cmp"
	"fmt"
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/validation"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/auth/token"
	"github.com/stokefn/stoke/internal/resource/admission"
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

// authorize returns the request's token. It returns an error unless the token allows the request's method in the request's namespace.
func (a *API) authorize(r *http.Request) (v1.Token, error) {
	caller, err := a.Tokens.Identify(r)
	if err != nil {
		const hint = "if it was revoked, run 'stoke login' with a new token; the server's own token is in server.json in its data directory, or on Kubernetes in the Secret stoke-keys"
		return caller, apierrors.NewUnauthorized(err.Error() + "; " + hint)
	}
	namespace := r.PathValue("namespace")
	isWrite := r.Method != http.MethodGet && r.Method != http.MethodHead && r.Pattern != previewPattern
	switch {
	case caller.Access == v1.AccessCall:
		return caller, admission.Forbidden(caller, "is only for calling routes")
	case namespace != "" && len(validation.IsDNS1123Label(namespace)) > 0:
		return caller, apierrors.NewBadRequest(fmt.Sprintf("%q cannot be a namespace: use lower-case letters, digits and '-'", namespace))
	case namespace != "" && !token.CoversNamespace(caller, namespace):
		return caller, admission.Forbidden(caller, "is for namespace %s, not %s; choose it with -n %[1]s", caller.Namespace, namespace)
	case isWrite && caller.Access != v1.AccessFull:
		return caller, admission.Forbidden(caller, "is read-only")
	case isWrite && caller.Namespace != "" && a.Unsandboxed:
		return caller, admission.Forbidden(caller, "cannot write: %s", unsandboxedReason)
	}
	return caller, nil
}

// unsandboxedReason explains why an unsandboxed server accepts no write from a token that is limited to one namespace.
const unsandboxedReason = "this server's functions are not sandboxed, so code in one namespace could reach every namespace"

// requireFullAccess wraps a handler that a read-only token may not use, even to read. reason ends the refusal's message.
func requireFullAccess(reason string, handle handler) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		if caller := requestToken(r); caller.Access != v1.AccessFull {
			return admission.Forbidden(caller, "is read-only, %s", reason)
		}
		return handle(w, r)
	}
}

// requireUnlimitedToken wraps a handler that manages tokens.
// The wrapper refuses a token that is limited to one namespace, lacks full access, or has an expiry time.
func requireUnlimitedToken(handle handler) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		if caller := requestToken(r); !token.IsUnlimited(caller) {
			return admission.Forbidden(caller, "has limits, so it cannot manage tokens")
		}
		return handle(w, r)
	}
}
