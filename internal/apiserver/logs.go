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
	// defaultTail and maxTail are the default and the largest number of past log lines that a request returns.
	defaultTail = 20
	maxTail     = 100_000

	maxSearchBytes = 1000
)

func (a *API) streamLogs(w http.ResponseWriter, r *http.Request) error {
	fn, err := a.Store.Get(r.Context(), kind.Function, objectKey(r))
	if err != nil {
		return err
	}
	query, err := parseLogQuery(fn, r.URL.Query())
	if err != nil {
		return apierrors.NewBadRequest(err.Error())
	}

	ctx, cancel := a.streamContext(r)
	defer cancel()
	stream := newJSONStream(w)
	// Only a followed log has a second page. If that page cannot be read, the stream ends, which the client treats as an error.
	hasResponded := false
	for page, err := range a.Logs.Tail(ctx, query, isQueryFlagSet(r, "follow")) {
		if err != nil && !hasResponded {
			return newStatusError(http.StatusServiceUnavailable, metav1.StatusReasonServiceUnavailable, "the log cannot be read: %v", err)
		}
		entries := make([]any, len(page))
		for i := range page {
			entries[i] = page[i].LogEntry
		}
		hasResponded = true
		if !stream.send(entries...) {
			break
		}
	}
	return nil
}

// parseLogQuery builds a query for a function's log from a request's query parameters.
// It does not check that the version exists, because log lines are kept after their version is deleted.
func parseLogQuery(fn v1.Object, params url.Values) (logs.Query, error) {
	query := logs.Query{
		Function:  fn.GetUID(),
		Version:   kind.VersionName(fn.GetName(), params.Get("version")),
		Instance:  params.Get("instance"),
		Stream:    params.Get("stream"),
		RequestID: params.Get("requestId"),
		Text:      params.Get("text"),
		Limit:     defaultTail,
	}
	if tail := params.Get("tail"); tail != "" {
		lines, err := strconv.Atoi(tail)
		if err != nil || lines < 0 || lines > maxTail {
			return query, fmt.Errorf("the number of log lines must be between 0 and %d, not %s", maxTail, tail)
		}
		query.Limit = lines
	}
	for name, bound := range map[string]*time.Time{"since": &query.Since, "until": &query.Until} {
		text := params.Get(name)
		if text == "" {
			continue
		}
		if err := bound.UnmarshalText([]byte(text)); err != nil {
			return query, fmt.Errorf("%s must be a time such as 2026-01-02T15:04:05Z, not %q", name, text)
		}
	}
	return query, validateLogQuery(fn.GetName(), query)
}

func validateLogQuery(function string, query logs.Query) error {
	callee := kind.Callee{Function: function, Pin: query.Version}
	switch {
	case !query.Until.IsZero() && !query.Since.Before(query.Until):
		return fmt.Errorf("since (%s) must be before until (%s)", query.Since.Format(time.RFC3339), query.Until.Format(time.RFC3339))
	case !slices.Contains([]string{"", v1.StreamStdout, v1.StreamStderr, v1.StreamPlatform}, query.Stream):
		return fmt.Errorf("the stream must be %s, %s or %s, not %q", v1.StreamStdout, v1.StreamStderr, v1.StreamPlatform, query.Stream)
	case query.Version != "" && !callee.IsVersion():
		return fmt.Errorf("the version must be a number, or a name such as %s, not %q", kind.VersionName(function, "1"), query.Version)
	case query.RequestID != "" && !logs.IsRequestID(query.RequestID):
		return fmt.Errorf("%.80q is not a request id; each response has its id in the header X-Fission-Request-ID", query.RequestID)
	case len(query.Text) > maxSearchBytes || !utf8.ValidString(query.Text):
		return fmt.Errorf("the text to search for must be UTF-8, of at most %d bytes", maxSearchBytes)
	}
	return nil
}
