package router

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"net/http"
	"strings"

	"github.com/stokefn/stoke/internal/failure"
	"github.com/stokefn/stoke/internal/resource/pathpattern"
	"github.com/stokefn/stoke/internal/resource/store"
	"github.com/stokefn/stoke/internal/serving/dispatch"
)

// Private lets a function call another of its namespace by name, routed or not:
//
//	/PASS/fission-function/[NAMESPACE/]NAME[:VERSION or ALIAS][/SUBPATH]
//
// The pass proves the caller's namespace. It is part of the URL so that any
// HTTP client can use it with no more than a base URL.
type Private struct {
	View       *store.View
	Dispatcher *dispatch.Dispatcher
	// Key signs passes.
	Key []byte
}

// Pass returns the first path segment for a namespace's functions.
func Pass(key []byte, namespace string) string {
	mac := hmac.New(sha256.New, key)
	mac.Write([]byte(namespace))
	return namespace + "." + hex.EncodeToString(mac.Sum(nil)[:16])
}

func (p *Private) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	path := pathpattern.Of(r)
	segments := path.Segments
	namespace, _, _ := strings.Cut(segments[0], ".")
	if len(segments) < 3 || segments[1] != "fission-function" || !hmac.Equal([]byte(segments[0]), []byte(Pass(p.Key, namespace))) {
		failure.RouteNotFound.New("call $STOKE_INTERNAL_URL/fission-function/NAME").Write(w, false)
		return
	}

	at := 2
	// A function may be named like its namespace, so the longer reading must exist to win.
	if len(segments) > 3 && segments[2] == namespace && p.View.Functions.Get(dispatch.Target(namespace, segments[3]).Function) != nil {
		at = 3
	}
	call := dispatch.Target(namespace, segments[at])
	_, call.Path = path.After(at + 1)
	_, withoutPass := path.After(1)
	p.Dispatcher.Serve(w, dispatch.Rewrite(r, withoutPass), call)
}
