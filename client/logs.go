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

// LogOptions selects lines from a function's log.
type LogOptions struct {
	// Tail is how many of the most recent lines to return. If it is nil, the default is 20.
	Tail *int
	// Follow, if true, keeps the request open and returns new lines as they are written.
	Follow bool

	// Instance, Version, Stream and RequestID each select only the lines with that value, unless they are empty.
	// Version may be a version's name or its number.
	Instance, Version, Stream, RequestID string
	// Text, if set, selects only the lines that contain it, in any letter case.
	Text string
	// Since, if set, selects the lines written at or after that time. Until, if set, selects the lines written before
	// that time.
	Since, Until time.Time
}

func (o LogOptions) query() url.Values {
	query := url.Values{
		"follow":    {strconv.FormatBool(o.Follow)},
		"instance":  {o.Instance},
		"version":   {o.Version},
		"stream":    {o.Stream},
		"requestId": {o.RequestID},
		"text":      {o.Text},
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

// Logs yields the lines of a function's log, oldest first.
func (c *Client) Logs(ctx context.Context, namespace, function string, opts LogOptions) iter.Seq2[v1.LogEntry, error] {
	return func(yield func(v1.LogEntry, error) bool) {
		body, err := c.openStream(ctx, endpointPath(namespace, "functions", function, "logs"), opts.query())
		if err != nil {
			yield(v1.LogEntry{}, err)
			return
		}
		defer body.Close()
		decoder := json.NewDecoder(body)
		for {
			var entry v1.LogEntry
			err := decoder.Decode(&entry)
			if errors.Is(err, io.EOF) {
				return
			}
			if !yield(entry, err) || err != nil {
				return
			}
		}
	}
}
