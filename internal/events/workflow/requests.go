package workflow

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"strings"
	"unicode/utf8"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/failure"
	"github.com/stokefn/stoke/internal/resource/docpath"
	"github.com/stokefn/stoke/internal/serving/proxy"
)

// Accept starts a run for a request that has reached a workflow as it would reach a function: through a route, or as an event.
// It returns the run's id.
func (e *Engine) Accept(ctx context.Context, call *proxy.AsyncCall) (string, error) {
	input, err := inputOf(&call.Request)
	if err != nil {
		return "", err
	}
	run, _, err := e.Start(ctx, StartRequest{
		RunRequest:      v1.RunRequest{Workflow: strings.TrimSuffix(call.Function.Name+":"+call.Pin, ":"), ID: runIDOf(call), Input: input},
		Namespace:       call.Function.Namespace,
		Traceparent:     call.Request.Header.Get("Traceparent"),
		prefersFunction: true,
	})
	return run.ID, err
}

// runIDOf returns the id for a request's run, or "" if any id will do.
// A route's caller cannot choose the id itself, since it could then take the id of someone else's run.
func runIDOf(call *proxy.AsyncCall) string {
	id := call.EventID
	// A broker's message has an id of the form TRIGGER@POSITION. Positions begin again when a topic is made anew.
	if strings.Contains(id, "@") {
		id = fmt.Sprintf("%s-%08x", id, crc32.ChecksumIEEE(call.Request.Body))
	}
	if idPattern.MatchString(id) {
		return id
	}
	if id == "" && call.DedupKey == "" {
		return ""
	}
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", []string{id, call.Caller, call.DedupKey}))
	return fmt.Sprintf("%s-%x", call.Function.Name, sum[:12])
}

// inputOf returns a request's body as JSON. Text that is not JSON becomes a string, unless its content type says that it is JSON.
func inputOf(request *proxy.Request) (json.RawMessage, error) {
	body := bytes.TrimPrefix(request.Body, []byte("\uFEFF"))
	switch {
	case len(bytes.TrimSpace(body)) == 0:
		return nil, nil
	case json.Valid(body) || isJSONType(request.Header.Get("Content-Type")):
		return body, nil
	case !utf8.Valid(body):
		return nil, failure.BadRequest.New("a workflow's input must be JSON or text")
	}
	return docpath.Encode(string(body)), nil
}
