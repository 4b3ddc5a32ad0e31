package apiserver

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"syscall"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stokefn/stoke/internal/limit"
)

func statusOf(err error) metav1.Status {
	known, ok := errors.AsType[*apierrors.StatusError](err)
	switch {
	case ok:
	case errors.As(err, new(*limit.Exceeded)):
		known = refusal(http.StatusRequestEntityTooLarge, metav1.StatusReasonRequestEntityTooLarge, "%v", err)
	case errors.Is(err, syscall.ENOSPC), errors.Is(err, syscall.EDQUOT):
		known = refusal(http.StatusInsufficientStorage, metav1.StatusReasonInternalError, "the server's disk is full; make room and try again (%v)", err)
	default:
		known = refusal(http.StatusInternalServerError, metav1.StatusReasonInternalError, "%v", err)
	}
	status := known.Status()
	status.APIVersion, status.Kind = "v1", "Status"
	return status
}

func refusal(code int32, reason metav1.StatusReason, format string, args ...any) *apierrors.StatusError {
	return &apierrors.StatusError{ErrStatus: metav1.Status{
		Status: metav1.StatusFailure, Code: code, Reason: reason, Message: fmt.Sprintf(format, args...),
	}}
}

func notFound(_ http.ResponseWriter, r *http.Request) error {
	return refusal(http.StatusNotFound, metav1.StatusReasonNotFound, "the API has no %s %s", r.Method, r.URL.Path)
}

func methodNotAllowed(_ http.ResponseWriter, r *http.Request) error {
	return refusal(http.StatusMethodNotAllowed, metav1.StatusReasonMethodNotAllowed, "%s is not allowed here; use GET, POST, PUT or DELETE", r.Method)
}

func writeJSON(w http.ResponseWriter, code int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(code)
	_ = json.NewEncoder(w).Encode(body) // the client may have gone
}

// writeItems answers with a list of things that are not resources.
func writeItems[T any](w http.ResponseWriter, items []T) {
	writeJSON(w, http.StatusOK, map[string][]T{"items": append([]T{}, items...)})
}

// A stream answers with one JSON value to a line, each as soon as it is known.
type stream struct {
	encoder *json.Encoder
	client  *http.ResponseController
}

func startStream(w http.ResponseWriter) stream {
	w.Header().Set("Content-Type", "application/json")
	return stream{json.NewEncoder(w), http.NewResponseController(w)}
}

// send writes values and flushes, and reports whether the client is still there.
func (s stream) send(values ...any) bool {
	_ = s.client.SetWriteDeadline(time.Now().Add(time.Minute))
	for _, value := range values {
		if s.encoder.Encode(value) != nil {
			return false
		}
	}
	ok := s.client.Flush() == nil
	_ = s.client.SetWriteDeadline(time.Time{})
	return ok
}
