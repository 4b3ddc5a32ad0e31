// Package failure defines the HTTP error responses that Stoke itself sends, when a
// request did not reach its function or the function did not answer.
package failure

import (
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"net/http"
	"strconv"
	"time"
)

// The headers of an error response.
const (
	ComponentHeader = "X-Fission-Component"
	RequestIDHeader = "X-Fission-Request-Id"
	// TraceIDHeader is set on the response to every traced request, whether or not the request failed.
	TraceIDHeader = "X-Stoke-Trace-Id"
)

// A Kind is a category of failure: an HTTP status, the component at fault, and a machine-readable reason.
// Where Fission has the same failure, Component and Reason use Fission's names.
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
	RunNotFound      = Kind{http.StatusNotFound, "workflow", "run_not_found"}
	RunConflict      = Kind{http.StatusConflict, "workflow", "run_conflict"}
	MethodNotAllowed = Kind{http.StatusMethodNotAllowed, "router", "method_not_allowed"}
	BodyTooLarge     = Kind{http.StatusRequestEntityTooLarge, "router", "body_too_large"}
	HeadersTooLarge  = Kind{http.StatusRequestHeaderFieldsTooLarge, "router", "headers_too_large"}
	CapacityExceeded = Kind{http.StatusTooManyRequests, "executor", "capacity_exceeded"}
	QueueFull        = Kind{http.StatusTooManyRequests, "router", "queue_full"}
	RateLimited      = Kind{http.StatusTooManyRequests, "router", "rate_limited"}
	LoadFailed       = Kind{http.StatusInternalServerError, "executor", "specialization_failed"}
	InstanceDied     = Kind{http.StatusBadGateway, "function", "connection_failed"}
	OutOfMemory      = Kind{http.StatusBadGateway, "function", "out_of_memory"}
	Unavailable      = Kind{http.StatusServiceUnavailable, "executor", "function_unavailable"}
	QueueUnavailable = Kind{http.StatusServiceUnavailable, "router", "queue_unavailable"}
	Overloaded       = Kind{http.StatusServiceUnavailable, "router", "router_overloaded"}
	Timeout          = Kind{http.StatusGatewayTimeout, "function", "function_timeout"}
)

// An Error describes why one request failed.
type Error struct {
	Kind
	// Message is safe to show to any caller.
	Message string
	// Detail is shown only to the function's owner, because it may contain a stack trace.
	Detail string
	// RetryAfter is how long the caller should wait after a 429. The response gives it in whole seconds, and at least one.
	RetryAfter time.Duration
}

// New returns an Error of this kind. The formatted message may be shown to any caller.
func (k Kind) New(format string, args ...any) *Error {
	return &Error{Kind: k, Message: fmt.Sprintf(format, args...)}
}

// WithDetail sets the error's Detail to cause, and returns the same error. Untrusted callers never see the cause.
func (e *Error) WithDetail(cause string) *Error {
	e.Detail = cause
	return e
}

func (e *Error) Error() string {
	if e.Detail == "" {
		return e.Message
	}
	return e.Message + ": " + e.Detail
}

// Body is the JSON body of an error response.
type Body struct {
	Component string `json:"component"`
	Reason    string `json:"reason"`
	RequestID string `json:"requestId"`
	TraceID   string `json:"traceId"`
	Message   string `json:"message"`
	Detail    string `json:"detail,omitempty"`
}

// Write sends the error as a JSON response. The response includes Detail only if trusted is true.
func (e *Error) Write(w http.ResponseWriter, trusted bool) {
	header := w.Header()
	body := Body{
		Component: e.Component,
		Reason:    e.Reason,
		RequestID: RequestID(w),
		TraceID:   header.Get(TraceIDHeader),
		Message:   e.Message,
	}
	if trusted {
		body.Detail = e.Detail
	}
	header.Set("Content-Type", "application/json")
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set(ComponentHeader, e.Component)
	if e.Status == http.StatusTooManyRequests {
		header.Set("Retry-After", strconv.Itoa(int(max(math.Ceil(e.RetryAfter.Seconds()), 1))))
	}
	w.WriteHeader(e.Status)
	_ = json.NewEncoder(w).Encode(body) // a write fails only if the client has disconnected
}

// RequestID returns the request ID in the response's headers. If the header is absent, RequestID first sets it to a random ID.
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
