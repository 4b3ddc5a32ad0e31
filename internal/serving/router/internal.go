package router

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"net/http"
	"strings"

	"github.com/stokefn/stoke/internal/failure"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/resource/pathpattern"
	"github.com/stokefn/stoke/internal/resource/store"
	"github.com/stokefn/stoke/internal/serving/proxy"
)

// Internal is the HTTP handler through which a function calls another function of the same namespace by name.
// The function that is called needs no route. The path has this form:
//
//	/TOKEN/fission-function/[NAMESPACE/]NAME[:VERSION or ALIAS][/SUBPATH]
//
// The token proves which namespace the caller is in. It is part of the URL, so that any HTTP client needs only a base URL.
//
// It passes /TOKEN/topics/TOPIC, /TOKEN/runs and /v1/state on to the API that functions call.
type Internal struct {
	View  *store.View
	Proxy *proxy.Proxy
	// Key is the secret that signs the namespaces' tokens.
	Key []byte
	// FunctionAPI serves the paths below [StatePath], [TopicsPath] and [RunsPath].
	FunctionAPI http.Handler
}

const (
	// StatePath begins the paths of Fission's state protocol, whose requests have tokens of their own.
	StatePath = "/v1/state"
	// TopicsPath is followed by the caller's namespace, which the router has checked, and by a topic.
	TopicsPath = "/v1/topics"
	// RunsPath is followed by the caller's namespace too, and by what the caller has added to /TOKEN/runs.
	RunsPath = "/v1/runs"
)

// NamespaceToken returns the token that a namespace's functions send as the first segment of an internal call's path.
// The token is the namespace, a dot, and an HMAC of the namespace.
func NamespaceToken(key []byte, namespace string) string {
	mac := hmac.New(sha256.New, key)
	mac.Write([]byte(namespace))
	return namespace + "." + hex.EncodeToString(mac.Sum(nil)[:16])
}

func (h *Internal) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if isStateRequest(r) {
		h.FunctionAPI.ServeHTTP(w, r)
		return
	}
	path := pathpattern.FromRequest(r)
	segments := path.Segments
	namespace, _, _ := strings.Cut(segments[0], ".")
	isCall := len(segments) >= 3 && segments[1] == "fission-function"
	isPublication := len(segments) == 3 && segments[1] == "topics"
	isAboutRuns := len(segments) >= 2 && segments[1] == "runs"
	if (!isCall && !isPublication && !isAboutRuns) || !h.isValidToken(segments[0], namespace) {
		failure.RouteNotFound.New("call $STOKE_INTERNAL_URL/fission-function/NAME, or publish to $STOKE_INTERNAL_URL/topics/TOPIC").Write(w, false)
		return
	}
	if isAboutRuns {
		_, rest := path.CutAfter(2)
		h.FunctionAPI.ServeHTTP(w, proxy.RewritePath(r, RunsPath+"/"+namespace+rest))
		return
	}
	if isPublication {
		_, slashAndTopic := path.CutAfter(2)
		h.FunctionAPI.ServeHTTP(w, proxy.RewritePath(r, TopicsPath+"/"+namespace+slashAndTopic))
		return
	}

	nameIndex := h.findNameSegment(segments, namespace)
	call := proxy.NewCall(namespace, kind.ParseCallee(segments[nameIndex]))
	_, call.Path = path.CutAfter(nameIndex + 1)
	_, pathWithoutToken := path.CutAfter(1)
	h.Proxy.Serve(w, proxy.RewritePath(r, pathWithoutToken), call)
}

func isStateRequest(r *http.Request) bool {
	rest, hasPrefix := strings.CutPrefix(r.RequestURI, StatePath)
	return hasPrefix && (rest == "" || rest[0] == '/' || rest[0] == '?')
}

func (h *Internal) isValidToken(token, namespace string) bool {
	return hmac.Equal([]byte(token), []byte(NamespaceToken(h.Key, namespace)))
}

// findNameSegment returns the index of the path segment that names the function: 3 if the path includes the namespace, and otherwise 2.
// A function may have the same name as its namespace. So segment 2 is read as the namespace only if segment 3 names a function that exists.
func (h *Internal) findNameSegment(segments []string, namespace string) int {
	if len(segments) > 3 && segments[2] == namespace {
		function := store.Key{Namespace: namespace, Name: kind.ParseCallee(segments[3]).Function}
		if h.View.Functions.Get(function) != nil {
			return 3
		}
	}
	return 2
}
