package cli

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

	"github.com/spf13/cobra"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/client"
	"github.com/stokefn/stoke/internal/events/event"
	"github.com/stokefn/stoke/internal/failure"
	"github.com/stokefn/stoke/internal/resource/condition"
	"github.com/stokefn/stoke/internal/serving/dispatch"
)

func (a *app) testFunction() *cobra.Command {
	cmd := &cobra.Command{
		Use: "test NAME", Short: "Call a function, routed or not, and print its answer",
		Example: `  stoke fn test hello -q name=Ada` + "\n" + `  stoke fn test cart --method POST -H 'Content-Type: application/json' -b '{"item": 7}'`,
	}
	var call client.Invocation
	flags := cmd.Flags()
	flags.StringVar(&call.Method, "method", http.MethodGet, "the HTTP method")
	flags.StringVar(&call.Path, "subpath", "", "the path that the function sees")
	flags.StringVar(&call.Version, "version", "", "the version to call, by name or number (default: the one that serves)")
	flags.StringVar(&call.Version, "alias", "", "the alias to call")
	cmd.MarkFlagsMutuallyExclusive("version", "alias")
	flags.BoolVar(&call.Async, "async", false, "have the call stored and delivered later, and print its id")
	body := flags.StringP("body", "b", "", "the request's body")
	headers := flags.StringArrayP("header", "H", nil, "a header, as 'NAME: VALUE' (repeatable)")
	query := flags.StringArrayP("query", "q", nil, "a query parameter, as KEY=VALUE (repeatable)")
	timeout := flags.DurationP("timeout", "t", time.Minute, "how long to wait for the whole answer; 0 is for ever")

	return runOn(a, cmd, func(ctx context.Context, fn *v1.Function) error {
		if err := completeCall(&call, *body, *headers, *query); err != nil {
			return err
		}
		if ready := condition.Ready(fn); call.Version == "" && ready.IsFalse() && fn.Status.Version != fn.Status.LatestVersion {
			a.warnf("calling %s, because %s", fn.Status.Version, ready.Message)
		}
		if *timeout > 0 {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, *timeout)
			defer cancel()
		}
		began := time.Now()
		err := a.call(ctx, fn.Name, call)
		if err != nil {
			a.noteRefusedConnections(ctx, fn.Name, began)
		}
		if errors.Is(err, context.DeadlineExceeded) {
			return fmt.Errorf("%s did not answer within %v; allow longer with --timeout", title(fn), *timeout)
		}
		return err
	})
}

// noteRefusedConnections repeats what the firewall logged during a call. The function's own error says only "connection refused".
func (a *app) noteRefusedConnections(ctx context.Context, function string, began time.Time) {
	// The firewall does not repeat a line within a second.
	opts := client.LogOptions{Stream: v1.StreamPlatform, Text: "--allow-local", Since: began.Add(-time.Second), Tail: new(1)}
	for entry, err := range a.client.Logs(ctx, a.namespace, function, opts) {
		if err == nil {
			a.notef("the firewall %s", printable(entry.Message))
		}
	}
}

func completeCall(call *client.Invocation, body string, headers, query []string) error {
	call.Method, call.Header = strings.ToUpper(call.Method), http.Header{}
	if body != "" {
		call.Body = strings.NewReader(body)
	}
	for _, header := range headers {
		name, value, ok := strings.Cut(header, ":")
		if !ok {
			return usagef("--header: %q is not 'NAME: VALUE'", header)
		}
		call.Header.Add(strings.TrimSpace(name), strings.TrimSpace(value))
	}

	path, rawQuery, _ := strings.Cut(call.Path, "?")
	if _, err := url.PathUnescape(path); err != nil {
		return usagef("--subpath: %v", err)
	}
	call.Path = strings.ReplaceAll(path, "#", "%23")
	call.Query, _ = url.ParseQuery(rawQuery) // what parses is sent
	for _, pair := range query {
		key, value, _ := strings.Cut(pair, "=")
		call.Query.Add(key, value)
	}
	return nil
}

func (a *app) call(ctx context.Context, name string, call client.Invocation) error {
	resp, err := a.client.Invoke(ctx, a.namespace, name, call)
	if err != nil {
		return err
	}
	defer resp.Body.Close()

	if resp.Header.Get(failure.ComponentHeader) != "" {
		var f failure.Body
		if err := json.NewDecoder(resp.Body).Decode(&f); err != nil {
			return fmt.Errorf("the call failed with %s", resp.Status)
		}
		return fmt.Errorf("%w (%s)", &failure.Error{Message: f.Message, Detail: printable(f.Detail)}, resp.Status)
	}
	if trace, _ := url.PathUnescape(resp.Header.Get(dispatch.ErrorHeader)); trace != "" {
		return fmt.Errorf("function %s failed (%s):\n%s", name, resp.Status, printable(trace))
	}

	if id := resp.Header.Get(event.IDHeader); call.Async && resp.StatusCode == http.StatusAccepted {
		_, err := fmt.Fprintln(a.out, id)
		return err
	}
	if err := a.printAnswer(resp.Body); err != nil {
		return err
	}
	if resp.StatusCode >= http.StatusBadRequest {
		return fmt.Errorf("function %s answered %s", name, resp.Status)
	}
	return nil
}

func (a *app) printAnswer(body io.Reader) error {
	var last lastByte
	if _, err := io.Copy(io.MultiWriter(a.out, &last), body); err != nil {
		return fmt.Errorf("the answer broke off: %w", err)
	}
	if last != 0 && last != '\n' && isTerminal(a.out) {
		fmt.Fprintln(a.out)
	}
	return nil
}

// A lastByte remembers the end of what is written to it.
type lastByte byte

func (l *lastByte) Write(p []byte) (int, error) {
	if len(p) > 0 {
		*l = lastByte(p[len(p)-1])
	}
	return len(p), nil
}
