package apiserver

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"time"
	"unicode/utf8"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/observe/logs"
	"github.com/stokefn/stoke/internal/resource/kind"
)

const (
	defaultTail, maxTail = 20, 100_000
	maxSearch            = 1000
)

func (a *API) logs(w http.ResponseWriter, r *http.Request) error {
	fn, err := a.Store.Get(r.Context(), kind.Function, keyOf(r))
	if err != nil {
		return err
	}
	query, err := logQuery(fn, r.URL.Query())
	if err != nil {
		return apierrors.NewBadRequest(err.Error())
	}

	ctx, cancel := a.whileServing(r)
	defer cancel()
	out, begun := startStream(w), false
	for page, err := range a.Logs.Tail(ctx, query, isSet(r, "follow")) {
		if err != nil && !begun {
			return refusal(http.StatusServiceUnavailable, metav1.StatusReasonServiceUnavailable, "the log cannot be read: %v", err)
		}
		entries := make([]any, len(page))
		for i := range page {
			entries[i] = page[i].LogEntry
		}
		if begun = true; !out.send(entries...) {
			break
		}
	}
	return nil
}

// logQuery does not ask that a version exists, since its lines outlive it.
func logQuery(fn v1.Object, params url.Values) (q logs.Query, err error) {
	q = logs.Query{
		Function: fn.GetUID(), Version: kind.VersionName(fn.GetName(), params.Get("version")), Instance: params.Get("instance"),
		Stream: params.Get("stream"), RequestID: params.Get("requestId"), Text: params.Get("text"), Limit: defaultTail,
	}
	if tail := params.Get("tail"); tail != "" {
		if q.Limit, err = strconv.Atoi(tail); err != nil || q.Limit < 0 || q.Limit > maxTail {
			return q, fmt.Errorf("the number of log lines must be between 0 and %d, not %s", maxTail, tail)
		}
	}
	for name, t := range map[string]*time.Time{"since": &q.Since, "until": &q.Until} {
		if text := params.Get(name); text != "" && t.UnmarshalText([]byte(text)) != nil {
			return q, fmt.Errorf("%s must be a time such as 2026-01-02T15:04:05Z, not %q", name, text)
		}
	}
	switch {
	case !q.Until.IsZero() && !q.Since.Before(q.Until):
		err = fmt.Errorf("since (%s) must be before until (%s)", q.Since.Format(time.RFC3339), q.Until.Format(time.RFC3339))
	case !slices.Contains([]string{"", v1.StreamStdout, v1.StreamStderr, v1.StreamPlatform}, q.Stream):
		err = fmt.Errorf("the stream must be %s, %s or %s, not %q", v1.StreamStdout, v1.StreamStderr, v1.StreamPlatform, q.Stream)
	case q.Version != "" && !(kind.Callee{Function: fn.GetName(), Pin: q.Version}).IsVersion():
		err = fmt.Errorf("the version must be a number, or a name such as %s, not %q", kind.VersionName(fn.GetName(), "1"), q.Version)
	case q.RequestID != "" && !logs.IsRequestID(q.RequestID):
		err = fmt.Errorf("%.80q is not a request id; a response has its own in X-Fission-Request-ID", q.RequestID)
	case len(q.Text) > maxSearch || !utf8.ValidString(q.Text):
		err = fmt.Errorf("the text to search for must be UTF-8, of at most %d bytes", maxSearch)
	}
	return q, err
}
