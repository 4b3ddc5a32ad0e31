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

// errorStatus returns the Kubernetes Status object that reports err to a client.
func errorStatus(err error) metav1.Status {
	status := toStatusError(err).Status()
	status.APIVersion = "v1"
	status.Kind = "Status"
	return status
}

// toStatusError gives err an HTTP status code, unless it has a code already.
func toStatusError(err error) *apierrors.StatusError {
	if statusErr, ok := errors.AsType[*apierrors.StatusError](err); ok {
		return statusErr
	}
	switch {
	case errors.As(err, new(*limit.ExceededError)):
		return newStatusError(http.StatusRequestEntityTooLarge, metav1.StatusReasonRequestEntityTooLarge, "%v", err)
	case errors.Is(err, syscall.ENOSPC), errors.Is(err, syscall.EDQUOT):
		return newStatusError(http.StatusInsufficientStorage, metav1.StatusReasonInternalError, "the server's disk is full; make room and try again (%v)", err)
	default:
		return newStatusError(http.StatusInternalServerError, metav1.StatusReasonInternalError, "%v", err)
	}
}

func newStatusError(code int32, reason metav1.StatusReason, format string, args ...any) *apierrors.StatusError {
	return &apierrors.StatusError{ErrStatus: metav1.Status{
		Status:  metav1.StatusFailure,
		Code:    code,
		Reason:  reason,
		Message: fmt.Sprintf(format, args...),
	}}
}

func notFound(_ http.ResponseWriter, r *http.Request) error {
	return newStatusError(http.StatusNotFound, metav1.StatusReasonNotFound, "the API has no %s %s", r.Method, r.URL.Path)
}

func methodNotAllowed(_ http.ResponseWriter, r *http.Request) error {
	return newStatusError(http.StatusMethodNotAllowed, metav1.StatusReasonMethodNotAllowed, "%s is not allowed here; use GET, POST, PUT or DELETE", r.Method)
}

func writeJSON(w http.ResponseWriter, code int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(code)
	_ = json.NewEncoder(w).Encode(body) // The client may have disconnected.
}

// writeItems responds with a list of values that are not resources. A nil slice is written as an empty list.
func writeItems[T any](w http.ResponseWriter, items []T) {
	writeJSON(w, http.StatusOK, map[string][]T{"items": append([]T{}, items...)})
}

// streamWriteTimeout is how long a client may take to accept one batch of a stream.
const streamWriteTimeout = time.Minute

// A jsonStream writes a response as one JSON value a line, and sends each batch of values immediately.
type jsonStream struct {
	encoder    *json.Encoder
	controller *http.ResponseController
}

func newJSONStream(w http.ResponseWriter) jsonStream {
	w.Header().Set("Content-Type", "application/json")
	return jsonStream{encoder: json.NewEncoder(w), controller: http.NewResponseController(w)}
}

// send writes values and flushes them. It reports whether the client is still connected.
func (s jsonStream) send(values ...any) bool {
	_ = s.controller.SetWriteDeadline(time.Now().Add(streamWriteTimeout))
	for _, value := range values {
		if err := s.encoder.Encode(value); err != nil {
			return false
		}
	}
	err := s.controller.Flush()
	_ = s.controller.SetWriteDeadline(time.Time{})
	return err == nil
}
