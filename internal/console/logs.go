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
	// tailLines is the number of recent lines that the Logs tab starts with.
	tailLines = 300
	// maxLineBytes is the length at which a log line is truncated. The limit lets a browser lay out the page
	// quickly even if every line is long.
	maxLineBytes = 8 << 10
	// streamWriteTimeout limits the time to send one streamed log line to the browser.
	streamWriteTimeout = time.Minute
)

// logsTab is the template data for the Logs tab.
type logsTab struct {
	Versions   []*v1.FunctionVersion
	Lines      []logLine
	IsFiltered bool
	// Error explains why the log could not be read. The tab still shows the filter form with the error,
	// because an invalid filter may be the cause.
	Error string
	// StreamURL is the URL that streams the same recent lines as Lines, and then new lines as they are written.
	StreamURL string
}

// A logLine is the template data for one log entry.
type logLine struct {
	v1.LogEntry
	// Key is a hash of the entry. The browser uses it to skip streamed lines that are already on the page.
	Key uint64
	// Date and TimeOfDay are the entry's time, formatted in the browser's time zone.
	Date, TimeOfDay string
	// RequestLogsURL links to all the log lines of the request that wrote this line. If it is empty, the line has no link.
	RequestLogsURL string
}

// ShortRequestID returns the beginning of the line's request id. The id of a workflow's step is RUN/NUMBER,
// and keeps its number.
func (l logLine) ShortRequestID() string {
	request, step, isStep := strings.Cut(l.RequestID, "/")
	if isStep {
		return shorten(12, request) + "/" + shorten(8, step)
	}
	return fmt.Sprintf("%.8s", request)
}

// logOptions returns options that select the most recent log lines that match the filters in the query string.
func (req *pageRequest) logOptions() client.LogOptions {
	return client.LogOptions{
		Tail:      new(tailLines),
		Text:      req.Query.Get("text"),
		Stream:    req.Query.Get("stream"),
		Version:   req.Query.Get("version"),
		RequestID: strings.TrimSpace(req.Query.Get("request")),
	}
}

// requestLogsURL returns the URL of a function's Logs tab, filtered to the lines of one request.
func requestLogsURL(namespace, function, requestID string) string {
	return functionPath(namespace, function) + "/logs?request=" + url.QueryEscape(requestID)
}

func (req *pageRequest) newLogLine(namespace, function string, entry v1.LogEntry) logLine {
	hash := fnv.New64a()
	fmt.Fprint(hash, entry.Time.UnixNano(), entry.Instance, entry.Stream, entry.Message)
	if len(entry.Message) > maxLineBytes {
		entry.Message = strings.ToValidUTF8(entry.Message[:maxLineBytes], "") + "… (truncated; 'stoke fn log' shows the whole line)"
	}
	return logLine{
		LogEntry:       entry,
		Key:            hash.Sum64(),
		Date:           req.FormatTime("Jan 2", entry.Time),
		TimeOfDay:      req.FormatTime("15:04:05.000", entry.Time),
		RequestLogsURL: requestLogsURL(namespace, function, entry.RequestID),
	}
}

func loadLogsTab(page *functionPage) (any, error) {
	opts := page.logOptions()
	tab := logsTab{
		Versions:   page.versionsNewestFirst(),
		IsFiltered: opts.Text != "" || opts.Stream != "" || opts.Version != "" || opts.RequestID != "",
		StreamURL:  page.Path() + "/logs/lines?" + page.Query.Encode(),
	}
	// The browser sends X-Has-Lines when it refreshes a page that already shows the log. That page gets
	// new lines from the stream, so there is no need to read the log again.
	if page.r.Header.Get("X-Has-Lines") != "" {
		return tab, nil
	}
	for entry, err := range page.api.Logs(page.ctx, page.Function.Namespace, page.Function.Name, opts) {
		if err != nil {
			tab.Error = formatSentence(err.Error())
			break
		}
		tab.Lines = append(tab.Lines, page.newLogLine(page.Function.Namespace, page.Function.Name, entry))
	}
	return tab, nil
}

// streamLogLines streams a function's recent log lines, and then its new lines as they are written.
// Each line is an HTML fragment followed by a NUL byte. NUL is a safe separator because html/template never outputs it.
//
// An error is returned only if it happens before the first line is sent. A later error ends the stream.
func streamLogLines(req *pageRequest) error {
	namespace, function := req.functionInPath()
	opts := req.logOptions()
	opts.Follow = true
	req.w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	hasStarted := false
	for entry, err := range req.api.Logs(req.ctx, namespace, function, opts) {
		var html bytes.Buffer
		if err == nil {
			err = templates().ExecuteTemplate(&html, "log line", req.newLogLine(namespace, function, entry))
		}
		if err != nil && !hasStarted {
			return err
		}
		hasStarted = true
		sendErr := sendStreamedLine(req.w, html.Bytes())
		if err != nil || sendErr != nil {
			break
		}
	}
	return nil
}

// sendStreamedLine writes a line's HTML and a NUL separator, and flushes them to the browser.
// It clears the write deadline afterwards, because the next line may not be logged for a long time.
func sendStreamedLine(w http.ResponseWriter, html []byte) error {
	controller := http.NewResponseController(w)
	_ = controller.SetWriteDeadline(time.Now().Add(streamWriteTimeout))
	defer func() { _ = controller.SetWriteDeadline(time.Time{}) }()
	if _, err := w.Write(append(html, 0)); err != nil {
		return err
	}
	return controller.Flush()
}
