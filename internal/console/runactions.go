package console

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/stokefn/stoke/client"
)

// signalRun sends a run the event that the posted form describes.
func signalRun(req *pageRequest) error {
	if err := req.r.ParseForm(); err != nil {
		return apierrors.NewBadRequest("the form cannot be read: " + err.Error())
	}
	data, err := parseEventData(req.r.PostForm.Get("data"))
	if err != nil {
		return apierrors.NewBadRequest(err.Error())
	}
	namespace, id := req.runInPath()
	event := req.r.PostForm.Get("event")
	if err := req.api.Runs(namespace).Signal(req.ctx, id, event, data); err != nil {
		return err
	}
	return req.writeMessage("Sent the event %q.", event)
}

// parseEventData checks that text is JSON, and returns it. Blank text gives nil, which the run receives as null.
func parseEventData(text string) (json.RawMessage, error) {
	if strings.TrimSpace(text) == "" {
		return nil, nil
	}
	var data json.RawMessage
	err := json.Unmarshal([]byte(text), &data)
	if syntaxErr, ok := errors.AsType[*json.SyntaxError](err); ok {
		read := text[:syntaxErr.Offset]
		line := strings.Count(read, "\n") + 1
		column := max(1, utf8.RuneCountInString(read[strings.LastIndex(read, "\n")+1:]))
		return nil, fmt.Errorf(`the event was not sent, because its data is not JSON: %w, at line %d, column %d. Write a value such as {"approved": true} or "yes"`,
			err, line, column)
	}
	return data, err
}

// retryRun retries a run. The run moves to the latest program if the URL has the "latest" query parameter.
func retryRun(req *pageRequest) error {
	namespace, id := req.runInPath()
	run, err := req.api.Runs(namespace).Retry(req.ctx, id, client.RetryOptions{Latest: req.Query.Has("latest")})
	if err != nil {
		return err
	}
	if run.Version == "" {
		return req.writeMessage("Retrying the run.")
	}
	return req.writeMessage("Retrying the run on %s.", shortVersion(run.Version))
}

// cancelRun asks a run to stop. The run cannot clean up if the URL has the "force" query parameter.
func cancelRun(req *pageRequest) error {
	namespace, id := req.runInPath()
	isForced := req.Query.Has("force")
	if err := req.api.Runs(namespace).Cancel(req.ctx, id, isForced); err != nil {
		return err
	}
	if isForced {
		return req.writeMessage("Cancelling the run, with no clean-up.")
	}
	return req.writeMessage("Cancelling the run.")
}
