package console

import (
	"bytes"
	"fmt"
	"hash/fnv"
	"net/http"
	"net/url"
	"strings"
	"time"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/client"
)

const (
	tailLines = 300
	// longestLine keeps a page of the longest lines within what a browser lays out quickly.
	longestLine = 8 << 10
)

type logsTab struct {
	Versions []*v1.FunctionVersion
	Lines    []line
	Filtered bool
	// Problem is why the lines cannot be read. The filters stay, since they may be the cause.
	Problem string
	// Stream is the URL of the same lines and those that follow.
	Stream string
}

type line struct {
	v1.LogEntry
	// Key lets the browser skip the lines of a stream that it has already.
	Key         uint64
	Day, Clock  string
	RequestLink string
}

func (v *visit) logOptions() client.LogOptions {
	q := v.Query
	return client.LogOptions{
		Tail: new(tailLines), Text: q.Get("text"), Stream: q.Get("stream"), Version: q.Get("version"), RequestID: strings.TrimSpace(q.Get("request")),
	}
}

func requestLink(namespace, function, id string) string {
	return functionPath(namespace, function) + "/logs?request=" + url.QueryEscape(id)
}

func (v *visit) lineOf(e v1.LogEntry) line {
	key := fnv.New64a()
	fmt.Fprint(key, e.Time.UnixNano(), e.Instance, e.Stream, e.Message)
	if len(e.Message) > longestLine {
		e.Message = strings.ToValidUTF8(e.Message[:longestLine], "") + "… (cut: 'stoke fn log' has the rest)"
	}
	namespace, function := v.function()
	return line{e, key.Sum64(), v.Time("Jan 2", e.Time), v.Time("15:04:05.000", e.Time), requestLink(namespace, function, e.RequestID)}
}

func loadLogs(p *functionPage) (any, error) {
	opts := p.logOptions()
	t := logsTab{Filtered: opts.Text+opts.Stream+opts.Version+opts.RequestID != "", Stream: p.Path() + "/logs/lines?" + p.Query.Encode()}
	var err error
	// A page that has its lines gets new ones from the stream.
	if t.Versions, err = p.versions(); err != nil || p.r.Header.Get("X-Has-Lines") != "" {
		return t, err
	}
	for entry, err := range p.api.Logs(p.ctx, p.Fn.Namespace, p.Fn.Name, opts) {
		if err != nil {
			t.Problem = sentence(err.Error())
			break
		}
		t.Lines = append(t.Lines, p.lineOf(entry))
	}
	return t, nil
}

// followLogs streams lines as HTML, each ended by a NUL, which a template never writes.
func followLogs(v *visit) error {
	namespace, function := v.function()
	opts, browser, begun := v.logOptions(), http.NewResponseController(v.w), false
	opts.Follow = true
	v.w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	defer func() { _ = browser.SetWriteDeadline(time.Time{}) }()
	for entry, err := range v.api.Logs(v.ctx, namespace, function, opts) {
		var html bytes.Buffer
		if err == nil {
			err = templates().ExecuteTemplate(&html, "line", v.lineOf(entry))
		}
		if err != nil && !begun {
			return err
		}
		begun = true
		_ = browser.SetWriteDeadline(time.Now().Add(time.Minute))
		if _, writeErr := v.w.Write(append(html.Bytes(), 0)); err != nil || writeErr != nil || browser.Flush() != nil {
			break
		}
		_ = browser.SetWriteDeadline(time.Time{})
	}
	return nil
}
