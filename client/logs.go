package client

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"iter"
	"net/url"
	"strconv"
	"time"

	v1 "github.com/stokefn/stoke/api/v1"
)

// LogOptions select from a function's log.
type LogOptions struct {
	// Tail is how many of the last lines to begin with. Nil means 20.
	Tail *int
	// Follow goes on with lines as they are written.
	Follow bool

	// Each of these, if set, selects the lines that have it. Version is a name or a number.
	Instance, Version, Stream, RequestID string
	// Text selects the lines that hold it, in any letter case.
	Text string
	// Since selects the lines from a time on, and Until those before one.
	Since, Until time.Time
}

func (o LogOptions) query() url.Values {
	query := url.Values{
		"follow": {strconv.FormatBool(o.Follow)}, "instance": {o.Instance}, "version": {o.Version},
		"stream": {o.Stream}, "requestId": {o.RequestID}, "text": {o.Text},
	}
	if o.Tail != nil {
		query.Set("tail", strconv.Itoa(*o.Tail))
	}
	for name, t := range map[string]time.Time{"since": o.Since, "until": o.Until} {
		if !t.IsZero() {
			query.Set(name, t.Format(time.RFC3339Nano))
		}
	}
	return query
}

// Logs yields a function's output, oldest first.
func (c *Client) Logs(ctx context.Context, namespace, function string, opts LogOptions) iter.Seq2[v1.LogEntry, error] {
	return func(yield func(v1.LogEntry, error) bool) {
		body, err := c.open(ctx, verbPath(namespace, "functions", function, "logs"), opts.query())
		if err != nil {
			yield(v1.LogEntry{}, err)
			return
		}
		defer body.Close()
		for decoder := json.NewDecoder(body); ; {
			var entry v1.LogEntry
			err := decoder.Decode(&entry)
			if errors.Is(err, io.EOF) || !yield(entry, err) || err != nil {
				return
			}
		}
	}
}
