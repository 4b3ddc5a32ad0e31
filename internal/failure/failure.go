// Package failure is how the platform tells a caller that a request did not
// reach its function, or got no answer from it.
package failure

import (
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
)

// Headers that a failure's response carries.
const (
	ComponentHeader = "X-Fission-Component"
	RequestIDHeader = "X-Fission-Request-Id"
	// TraceIDHeader is on any response whose request was traced.
	TraceIDHeader = "X-Stoke-Trace-Id"
)

// A Kind is a way of failing, in Fission's words where it has them.
type Kind struct {
	Status            int
	Component, Reason string
}

// The kinds of failure.
var (
	BadRequest       = Kind{http.StatusBadRequest, "router", "bad_request"}
	Unauthorized     = Kind{http.StatusUnauthorized, "router", "unauthorized"}
	Forbidden        = Kind{http.StatusForbidden, "router", "forbidden"}
	RouteNotFound    = Kind{http.StatusNotFound, "router", "route_not_found"}
	FunctionNotFound = Kind{http.StatusNotFound, "router", "function_not_found"}
	MethodNotAllowed = Kind{http.StatusMethodNotAllowed, "router", "method_not_allowed"}
	BodyTooLarge     = Kind{http.StatusRequestEntityTooLarge, "router", "body_too_large"}
	HeadTooLarge     = Kind{http.StatusRequestHeaderFieldsTooLarge, "router", "headers_too_large"}
	CapacityExceeded = Kind{http.StatusTooManyRequests, "executor", "capacity_exceeded"}
	QueueFull        = Kind{http.StatusTooManyRequests, "router", "queue_full"}
	LoadFailed       = Kind{http.StatusInternalServerError, "executor", "specialization_failed"}
	InstanceDied     = Kind{http.StatusBadGateway, "function", "connection_failed"}
	OutOfMemory      = Kind{http.StatusBadGateway, "function", "out_of_memory"}
	Unavailable      = Kind{http.StatusServiceUnavailable, "executor", "function_unavailable"}
	QueueUnavailable = Kind{http.StatusServiceUnavailable, "router", "queue_unavailable"}
	Overloaded       = Kind{http.StatusServiceUnavailable, "router", "router_overloaded"}
	Timeout          = Kind{http.StatusGatewayTimeout, "function", "function_timeout"}
)

// An Error is a failure of one request.
type Error struct {
	Kind
	// Message may be shown to anyone.
	Message string
	// Detail is for the function's owner alone: it may hold a stack trace.
	Detail string
}

// New returns a failure of this kind with a public message.
func (k Kind) New(format string, args ...any) *Error {
	return &Error{Kind: k, Message: fmt.Sprintf(format, args...)}
}

// Because adds the cause, which public callers do not see.
func (e *Error) Because(cause string) *Error {
	e.Detail = cause
	return e
}

func (e *Error) Error() string {
	if e.Detail == "" {
		return e.Message
	}
	return e.Message + ": " + e.Detail
}

// Body is a failure as it is sent.
type Body struct {
	Component string `json:"component"`
	Reason    string `json:"reason"`
	RequestID string `json:"requestId"`
	TraceID   string `json:"traceId"`
	Message   string `json:"message"`
	Detail    string `json:"detail,omitempty"`
}

// Write answers a request with the failure, and with its detail if the caller
// is trusted with that.
func (e *Error) Write(w http.ResponseWriter, trusted bool) {
	h := w.Header()
	body := Body{Component: e.Component, Reason: e.Reason, RequestID: RequestID(w), TraceID: h.Get(TraceIDHeader), Message: e.Message}
	if trusted {
		body.Detail = e.Detail
	}
	h.Set("Content-Type", "application/json")
	h.Set("X-Content-Type-Options", "nosniff")
	h.Set(ComponentHeader, e.Component)
	if e.Status == http.StatusTooManyRequests {
		h.Set("Retry-After", "1")
	}
	w.WriteHeader(e.Status)
	_ = json.NewEncoder(w).Encode(body) // the caller may have gone
}

// RequestID returns the id that a response carries, giving it one if need be.
func RequestID(w http.ResponseWriter) string {
	if id := w.Header()[RequestIDHeader]; len(id) > 0 {
		return id[0]
	}
	var random [16]byte
	binary.LittleEndian.PutUint64(random[:], rand.Uint64())
	binary.LittleEndian.PutUint64(random[8:], rand.Uint64())
	id := hex.EncodeToString(random[:])
	w.Header()[RequestIDHeader] = []string{id}
	return id
}
