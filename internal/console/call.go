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

	"github.com/stokefn/stoke/client"
	"github.com/stokefn/stoke/internal/failure"
	"github.com/stokefn/stoke/internal/serving/dispatch"
)

const (
	callPatience  = time.Minute
	longestAnswer = 256 << 10
)

// An answer is what came of a call.
type answer struct {
	Status  health
	Seconds float64
	Header  http.Header
	Body    []byte
	// Cause is why the function or the platform failed, and Note why the body is not whole.
	Cause, Note string
	LogsLink    string
}

// loadCall returns the versions that can be called.
func loadCall(p *functionPage) (any, error) { return p.versions() }

func invocationOf(form url.Values) (client.Invocation, error) {
	call := client.Invocation{Method: form.Get("method"), Version: form.Get("version"), Async: form.Has("async"), Header: http.Header{}}
	path, query, _ := strings.Cut(strings.TrimSpace(form.Get("path")), "?")
	call.Path = strings.ReplaceAll(path, "#", "%23")
	_, err := url.PathUnescape(path)
	if err == nil {
		call.Query, err = url.ParseQuery(query)
	}
	if err != nil {
		return call, fmt.Errorf("the path cannot be sent: %w", err)
	}
	for line := range strings.Lines(form.Get("headers")) {
		if line = strings.TrimSpace(line); line == "" {
			continue
		}
		name, value, ok := strings.Cut(line, ":")
		if !ok || !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
			return call, fmt.Errorf("write each header as 'Name: value', not %.80q", line)
		}
		call.Header.Add(name, strings.TrimSpace(value))
	}
	if body := form.Get("body"); body != "" {
		call.Body = strings.NewReader(body)
		if call.Header.Get("Content-Type") == "" {
			call.Header.Set("Content-Type", contentTypeOf(body))
		}
	}
	return call, nil
}

func contentTypeOf(body string) string {
	if json.Valid([]byte(body)) {
		return "application/json"
	}
	return "text/plain; charset=utf-8"
}

func call(v *visit) error {
	if err := v.r.ParseForm(); err != nil {
		return apierrors.NewBadRequest("the form cannot be read: " + err.Error())
	}
	invocation, err := invocationOf(v.r.PostForm)
	if err != nil {
		return apierrors.NewBadRequest(err.Error())
	}
	ctx, cancel := context.WithTimeout(v.ctx, callPatience)
	defer cancel()
	namespace, name := v.function()
	began := time.Now()
	resp, err := v.api.Invoke(ctx, namespace, name, invocation)
	if errors.Is(err, context.DeadlineExceeded) {
		return apierrors.NewTimeoutError("no answer began within a minute; 'stoke fn test --timeout' can wait longer", 0)
	} else if err != nil {
		return err
	}
	defer resp.Body.Close()
	a := readAnswer(resp)
	a.Seconds = time.Since(began).Seconds()
	if id := resp.Header.Get(failure.RequestIDHeader); id != "" {
		a.LogsLink = requestLink(namespace, name, id)
	}
	return v.fragment(http.StatusOK, "answer", a)
}

func readAnswer(resp *http.Response) answer {
	a := answer{Status: health{Tone: good, Label: resp.Status}, Header: resp.Header}
	if resp.StatusCode >= http.StatusInternalServerError {
		a.Status.Tone = bad
	} else if resp.StatusCode >= http.StatusBadRequest {
		a.Status.Tone = warn
	}
	var err error
	switch a.Body, err = io.ReadAll(io.LimitReader(resp.Body, longestAnswer+1)); {
	case len(a.Body) > longestAnswer:
		a.Body, a.Note = a.Body[:longestAnswer], "Only the first 256 KiB are shown."
	case errors.Is(err, context.DeadlineExceeded):
		a.Note = "The answer had not ended after a minute."
	case err != nil:
		a.Note = "The answer broke off."
	}
	a.Cause, _ = url.PathUnescape(resp.Header.Get(dispatch.ErrorHeader)) // what is malformed is no trace
	a.Header.Del(dispatch.ErrorHeader)
	var platform failure.Body
	if resp.Header.Get(failure.ComponentHeader) != "" && json.Unmarshal(a.Body, &platform) == nil {
		a.Cause = (&failure.Error{Message: platform.Message, Detail: platform.Detail}).Error()
	}
	return a
}
