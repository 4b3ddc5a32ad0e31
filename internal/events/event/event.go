// Package event describes a call that no client waits for, whatever caused it.
package event

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/kind"
)

// Headers that every event's request carries.
const (
	IDHeader      = "X-Fission-Invocation-Id"
	AttemptHeader = "X-Fission-Invocation-Attempt"
)

// TypePrefix begins the CloudEvents type of each event that Stoke makes.
const TypePrefix = "io.fission."

// An Owner is the object whose settings an event is delivered by: a trigger, or
// for an asynchronous call the function.
type Owner struct {
	Kind      string `json:"kind"`
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
}

// OwnerOf returns obj as an owner.
func OwnerOf(obj v1.Object) Owner { return Owner{kind.Of(obj).Name, obj.GetNamespace(), obj.GetName()} }

// Key names the owner within its kind.
func (o Owner) Key() types.NamespacedName {
	return types.NamespacedName{Namespace: o.Namespace, Name: o.Name}
}

// A Request is what the function is sent. Its headers are sent as they are.
type Request struct {
	// URL is the path and the query, percent-encoded.
	Method, URL, Host string
	Header            http.Header
	Body              []byte
}

// Post returns the request that most events make.
func Post(contentType string, body []byte) Request {
	return Request{Method: http.MethodPost, URL: "/", Header: http.Header{"Content-Type": {contentType}}, Body: body}
}

// An Event is a request, and how its delivery stands. Its JSON is a stored format.
type Event struct {
	ID    string `json:"id"`
	Owner Owner  `json:"owner"`
	// Function is in the owner's namespace. Version may name an alias; with none, the one that serves is called.
	Function string `json:"function"`
	Version  string `json:"version,omitempty"`
	// Route is the one that an asynchronous call came by, if any.
	Route string `json:"route,omitempty"`
	// Accepted is what the event's age counts from.
	Accepted time.Time `json:"accepted"`
	// Depth counts the functions whose results led to this event.
	Depth int `json:"depth,omitempty"`

	// Attempts counts those that have ended, and Failure says how the last one did.
	Attempts  int       `json:"attempts,omitempty"`
	Failure   string    `json:"failure,omitempty"`
	NotBefore time.Time `json:"notBefore,omitzero"`

	Request `json:"-"`
}

// NewID returns an id for an event that has nothing else to be known by.
func NewID() string { return strings.ToLower(rand.Text()) }

// ResultID returns the id of what is sent on when the event has had an outcome. If the event is delivered
// twice, so is its result, and the same id lets the receiver tell.
func (e *Event) ResultID(outcome string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", []string{e.Owner.Kind, e.Owner.Namespace, e.Owner.Name, e.ID, outcome}))
	return hex.EncodeToString(sum[:13])
}

// Describe adds the CloudEvents headers, unless the request is a CloudEvent already.
func (e *Event) Describe(eventType, subject string, at time.Time) {
	h := e.Header
	if h.Get("Ce-Specversion") != "" && h.Get("Ce-Id") != "" && h.Get("Ce-Source") != "" && h.Get("Ce-Type") != "" {
		return
	}
	k := kind.Named(e.Owner.Kind)
	h.Set("Ce-Specversion", "1.0")
	h.Set("Ce-Id", e.ID)
	h.Set("Ce-Source", k.Root()+"/namespaces/"+e.Owner.Namespace+"/"+k.Plural+"/"+e.Owner.Name)
	h.Set("Ce-Type", eventType)
	h.Set("Ce-Time", at.UTC().Format(time.RFC3339Nano))
	if h.Del("Ce-Subject"); subject != "" {
		h.Set("Ce-Subject", url.PathEscape(subject))
	}
}

// KeptBody is how much of a body goes into a dead letter's response, a result or a topic's tail.
const KeptBody = 64 << 10

// Cut returns the part of a body that is kept.
func Cut(body []byte) []byte { return body[:min(len(body), KeptBody)] }

// A Letter is an event that was given up on. Its JSON is a stored format.
type Letter struct {
	Event
	Reason   string            `json:"reason"`
	Died     time.Time         `json:"died"`
	Response *v1.EventResponse `json:"response,omitempty"`
}
