package function

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/spf13/cobra"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/client"
	"github.com/stokefn/stoke/internal/cli/command"
	"github.com/stokefn/stoke/internal/events/event"
	"github.com/stokefn/stoke/internal/failure"
	"github.com/stokefn/stoke/internal/resource/condition"
	"github.com/stokefn/stoke/internal/resource/kind"
)

func newTestCommand(a *command.App) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "test NAME",
		Short:   "Call a function and print its response; the function needs no route",
		Example: `  stoke fn test hello -q name=Ada` + "\n" + `  stoke fn test cart --method POST -H 'Content-Type: application/json' -b '{"item": 7}'`,
	}
	var call client.Invocation
	flags := cmd.Flags()
	flags.StringVar(&call.Method, "method", http.MethodGet, "the HTTP method")
	flags.StringVar(&call.Path, "subpath", "", "the path that the function sees")
	flags.StringVar(&call.Version, "version", "", "the version to call, by name or number (default: the serving version)")
	flags.StringVar(&call.Version, "alias", "", "the alias to call")
	cmd.MarkFlagsMutuallyExclusive("version", "alias")
	flags.BoolVar(&call.Async, "async", false, "queue the call for later delivery, and print its id")
	body := flags.StringP("body", "b", "", "the request's body")
	headers := flags.StringArrayP("header", "H", nil, "a header, as 'NAME: VALUE' (repeatable)")
	query := flags.StringArrayP("query", "q", nil, "a query parameter, as KEY=VALUE (repeatable)")
	timeout := flags.DurationP("timeout", "t", time.Minute, "how long to wait for the whole response; 0 means no limit")

	return command.RunWithObject(a, cmd, func(ctx context.Context, fn *v1.Function) error {
		if err := fillInvocation(&call, *body, *headers, *query); err != nil {
			return err
		}
		ready := condition.Ready(fn)
		latestVersionFailed := ready.IsFalse() && fn.Status.Version != fn.Status.LatestVersion
		if call.Version == "" && latestVersionFailed {
			a.Warnf("calling %s, because %s", fn.Status.Version, ready.Message)
		}
		if *timeout > 0 {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, *timeout)
			defer cancel()
		}
		began := time.Now()
		err := callFunction(ctx, a, fn.Name, call)
		if err != nil {
			printRefusedConnections(ctx, a, fn.Name, began)
		}
		if errors.Is(err, context.DeadlineExceeded) {
			return fmt.Errorf("%s did not answer within %v; allow longer with --timeout", kind.Title(fn), *timeout)
		}
		return err
	})
}

// printRefusedConnections prints the firewall's last log line about a connection that it refused during a call.
// The function's own error contains only "connection refused", which does not explain the cause.
func printRefusedConnections(ctx context.Context, a *command.App, function string, began time.Time) {
	// The firewall does not repeat a line within a second, so the search starts a second before the call.
	opts := client.LogOptions{Stream: v1.StreamPlatform, Text: "--allow-local", Since: began.Add(-time.Second), Tail: new(1)}
	for entry, err := range a.Client.Logs(ctx, a.Namespace, function, opts) {
		if err == nil {
			a.Notef("the firewall %s", command.Printable(entry.Message))
		}
	}
}

// fillInvocation sets a call's body, headers and query from the flags' values. It moves any query in the path to call.Query.
func fillInvocation(call *client.Invocation, body string, headers, query []string) error {
	call.Method = strings.ToUpper(call.Method)
	call.Header = http.Header{}
	if body != "" {
		call.Body = strings.NewReader(body)
	}
	for _, header := range headers {
		name, value, ok := strings.Cut(header, ":")
		if !ok {
			return command.Usagef("--header: %q is not 'NAME: VALUE'", header)
		}
		call.Header.Add(strings.TrimSpace(name), strings.TrimSpace(value))
	}

	path, rawQuery, _ := strings.Cut(call.Path, "?")
	if _, err := url.PathUnescape(path); err != nil {
		return command.Usagef("--subpath: %v", err)
	}
	call.Path = strings.ReplaceAll(path, "#", "%23")
	call.Query, _ = url.ParseQuery(rawQuery) // Malformed parameters are dropped, and the others are sent.
	for _, pair := range query {
		key, value, _ := strings.Cut(pair, "=")
		call.Query.Add(key, value)
	}
	return nil
}

// callFunction calls a function, and prints the response body or the id of an accepted asynchronous call.
// It returns an error if the platform or the function reports a failure.
func callFunction(ctx context.Context, a *command.App, name string, call client.Invocation) error {
	resp, err := a.Client.Invoke(ctx, a.Namespace, name, call)
	if err != nil {
		return err
	}
	defer resp.Body.Close()

	if resp.Header.Get(failure.ComponentHeader) != "" {
		var body failure.Body
		if err := json.NewDecoder(resp.Body).Decode(&body); err != nil {
			return fmt.Errorf("the call failed with %s", resp.Status)
		}
		return fmt.Errorf("%w (%s)", &failure.Error{Message: body.Message, Detail: command.Printable(body.Detail)}, resp.Status)
	}
	if trace, _ := url.PathUnescape(resp.Header.Get(failure.ExceptionHeader)); trace != "" {
		return fmt.Errorf("function %s failed (%s):\n%s", name, resp.Status, command.Printable(trace))
	}

	if call.Async && resp.StatusCode == http.StatusAccepted {
		_, err := fmt.Fprintln(a.Out, resp.Header.Get(event.IDHeader))
		return err
	}
	if err := a.PrintResponse(resp.Body); err != nil {
		return err
	}
	if resp.StatusCode >= http.StatusBadRequest {
		return fmt.Errorf("function %s answered %s", name, resp.Status)
	}
	return nil
}
