package console

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/client"
	"github.com/stokefn/stoke/internal/failure"
)

const (
	// callTimeout limits a call from the Call tab, including the time to read the response body.
	callTimeout = time.Minute
	// maxResponseBytes is how much of a function's response body the Call tab shows.
	maxResponseBytes = 256 << 10
)

// A callResult is the template data for a function's response on the Call tab.
type callResult struct {
	Status         health
	LatencySeconds float64
	Header         http.Header
	Body           []byte
	// Failure is the function's stack trace or the platform's error message, if the call failed.
	Failure string
	// TruncationNote explains why Body is incomplete. It is empty if Body is complete.
	TruncationNote string
	// LogsURL links to the log lines that the call wrote.
	LogsURL string
	// RunPath links to the run that the call started, if the function is a workflow.
	RunPath string
}

// loadCallTab returns the function's versions, for the menu that selects the version to call.
func loadCallTab(page *functionPage) (any, error) {
	return page.versionsNewestFirst(), nil
}

// callFunction calls a function with the request that the Call tab's form describes.
// It responds with an HTML fragment that shows the function's response.
func callFunction(req *pageRequest) error {
	if err := req.r.ParseForm(); err != nil {
		return apierrors.NewBadRequest("the form cannot be read: " + err.Error())
	}
	invocation, err := parseCallForm(req.r.PostForm)
	if err != nil {
		return apierrors.NewBadRequest(err.Error())
	}
	ctx, cancel := context.WithTimeout(req.ctx, callTimeout)
	defer cancel()
	namespace, name := req.functionInPath()
	start := time.Now()
	resp, err := req.api.Invoke(ctx, namespace, name, invocation)
	if errors.Is(err, context.DeadlineExceeded) {
		return apierrors.NewTimeoutError("the function did not respond within a minute; use 'stoke fn test --timeout' to wait longer", 0)
	}
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	result := readCallResult(resp)
	result.LatencySeconds = time.Since(start).Seconds()
	if runID := resp.Header.Get(v1.RunIDHeader); runID != "" && resp.StatusCode == http.StatusAccepted {
		result.RunPath = runPath(namespace, runID)
	} else if requestID := resp.Header.Get(failure.RequestIDHeader); requestID != "" {
		result.LogsURL = requestLogsURL(namespace, name, requestID)
	}
	return req.renderTemplate(http.StatusOK, "call result", result)
}

// parseCallForm converts the Call tab's form into a request for the function.
func parseCallForm(form url.Values) (client.Invocation, error) {
	path, query, err := parsePathAndQuery(form.Get("path"))
	if err != nil {
		return client.Invocation{}, fmt.Errorf("the path or query is not valid in a URL: %w", err)
	}
	header, err := parseHeaderLines(form.Get("headers"))
	if err != nil {
		return client.Invocation{}, err
	}
	invocation := client.Invocation{
		Method:  form.Get("method"),
		Version: form.Get("version"),
		Async:   form.Has("async"),
		Path:    path,
		Query:   query,
		Header:  header,
	}
	if body := form.Get("body"); body != "" {
		invocation.Body = strings.NewReader(body)
		if header.Get("Content-Type") == "" {
			header.Set("Content-Type", detectContentType(body))
		}
	}
	return invocation, nil
}

// parsePathAndQuery splits text such as "/orders?limit=10" into an escaped path and query parameters.
// A "#" in the path is escaped, so that it does not start a URL fragment.
func parsePathAndQuery(text string) (string, url.Values, error) {
	path, rawQuery, _ := strings.Cut(strings.TrimSpace(text), "?")
	if _, err := url.PathUnescape(path); err != nil {
		return "", nil, err
	}
	query, err := url.ParseQuery(rawQuery)
	if err != nil {
		return "", nil, err
	}
	return strings.ReplaceAll(path, "#", "%23"), query, nil
}

// parseHeaderLines parses text that has one "Name: value" header on each line. It skips blank lines.
func parseHeaderLines(text string) (http.Header, error) {
	header := http.Header{}
	for line := range strings.Lines(text) {
		line = strings.TrimSpace(line)
		if line == "" {
			continue
		}
		name, value, hasColon := strings.Cut(line, ":")
		if !hasColon || !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
			return nil, fmt.Errorf("write each header as 'Name: value', not %.80q", line)
		}
		header.Add(name, strings.TrimSpace(value))
	}
	return header, nil
}

func detectContentType(body string) string {
	if json.Valid([]byte(body)) {
		return "application/json"
	}
	return "text/plain; charset=utf-8"
}

// readCallResult reads a function's response, with up to maxResponseBytes of its body.
func readCallResult(resp *http.Response) callResult {
	result := callResult{
		Status: health{Severity: severityOfStatusCode(resp.StatusCode), Label: resp.Status},
		Header: resp.Header,
	}
	result.Body, result.TruncationNote = readResponseBody(resp.Body)
	result.Failure = describeFailure(resp.Header, result.Body)
	// The page shows the stack trace separately, so leave it out of the list of headers.
	result.Header.Del(failure.ExceptionHeader)
	return result
}

func severityOfStatusCode(code int) severity {
	switch {
	case code >= http.StatusInternalServerError:
		return severityBad
	case code >= http.StatusBadRequest:
		return severityWarn
	}
	return severityGood
}

// readResponseBody reads up to maxResponseBytes. If the body is incomplete, it also returns an explanation for the user.
func readResponseBody(reader io.Reader) (body []byte, truncationNote string) {
	body, err := io.ReadAll(io.LimitReader(reader, maxResponseBytes+1))
	switch {
	case len(body) > maxResponseBytes:
		return body[:maxResponseBytes], "Only the first 256 KiB are shown."
	case errors.Is(err, context.DeadlineExceeded):
		return body, "The response had not ended after a minute."
	case err != nil:
		return body, "The response was cut off before it ended."
	}
	return body, ""
}

// describeFailure returns the platform's error message if the response is a platform error.
// Otherwise it returns the function's stack trace, or "" if the response has no stack trace.
func describeFailure(header http.Header, body []byte) string {
	if header.Get(failure.ComponentHeader) != "" {
		var decoded failure.Body
		if err := json.Unmarshal(body, &decoded); err == nil {
			platformErr := &failure.Error{Message: decoded.Message, Detail: decoded.Detail}
			return platformErr.Error()
		}
	}
	stackTrace, _ := url.PathUnescape(header.Get(failure.ExceptionHeader)) // A malformed header is treated as no stack trace.
	return stackTrace
}
