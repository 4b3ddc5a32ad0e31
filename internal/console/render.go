package console

import (
	"bytes"
	"errors"
	"fmt"
	"html/template"
	"net/http"
	"strings"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// templates returns the parsed HTML templates. They are parsed on first use and not at start-up, because
// every sandbox starts a new process of this binary, and those processes never serve the console.
var templates = sync.OnceValue(func() *template.Template {
	funcs := template.FuncMap{
		"count":           formatCount,
		"percent":         formatPercent,
		"latency":         formatLatency,
		"rate":            formatRate,
		"relativeTime":    formatRelativeTime,
		"plural":          formatPlural,
		"sentence":        formatSentence,
		"formatBody":      formatBody,
		"functionPath":    functionPath,
		"shortVersion":    shortVersion,
		"isErrorRateHigh": isErrorRateHigh,
		"duration":        formatDuration,
		"durationBetween": formatDurationBetween,
		"runPath":         runPath,
		"workflowRunsURL": workflowRunsURL,
		"statusBadge":     statusBadge,
		"errorTitle":      errorTitle,
		"textExcerpt":     textExcerpt,
		"jsonExcerpt":     jsonExcerpt,
		"shorten":         shorten,
	}
	return template.Must(template.New("").Funcs(funcs).ParseFS(embeddedFiles, "templates/*.html"))
})

// layoutData is the data for the "layout" template, which wraps every page.
type layoutData struct {
	*pageRequest
	Title string
	Body  template.HTML
}

// IsRunsSection reports whether the page is the list of runs or a run's page. The top bar marks the current section.
func (req *pageRequest) IsRunsSection() bool {
	return strings.HasPrefix(req.r.URL.Path, runsPath)
}

// errorPage is the data for the "error page" template.
type errorPage struct {
	*pageRequest
	Title, Message string
}

// renderPage responds with a whole page, which is the named template wrapped in the layout.
func (req *pageRequest) renderPage(status int, title, templateName string, data any) error {
	var body strings.Builder
	if err := templates().ExecuteTemplate(&body, templateName, data); err != nil {
		return err
	}
	return req.renderTemplate(status, "layout", layoutData{
		pageRequest: req,
		Title:       title,
		Body:        template.HTML(body.String()),
	})
}

// renderTemplate responds with the named template alone. If the template fails, nothing is written.
func (req *pageRequest) renderTemplate(status int, templateName string, data any) error {
	var html bytes.Buffer
	if err := templates().ExecuteTemplate(&html, templateName, data); err != nil {
		return err
	}
	req.w.Header().Set("Content-Type", "text/html; charset=utf-8")
	req.w.WriteHeader(status)
	_, _ = html.WriteTo(req.w) // A write fails only if the browser has disconnected.
	return nil
}

// writeMessage responds to an action with a plain-text message about its result. The browser shows the message in a toast.
func (req *pageRequest) writeMessage(format string, args ...any) error {
	req.w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	fmt.Fprintf(req.w, format, args...)
	return nil
}

// writeError responds to a GET request with an error page. It responds in plain text to other methods,
// and also if the error page cannot be rendered.
func (req *pageRequest) writeError(err error) {
	if req.r.Method != http.MethodGet {
		writePlainError(req.w, err)
		return
	}
	if renderErr := req.renderErrorPage(statusCodeOf(err), formatSentence(err.Error())); renderErr != nil {
		writePlainError(req.w, err)
	}
}

func (req *pageRequest) renderErrorPage(status int, message string) error {
	title := http.StatusText(status)
	return req.renderPage(status, title, "error page", errorPage{pageRequest: req, Title: title, Message: message})
}

func writePlainError(w http.ResponseWriter, err error) {
	http.Error(w, formatSentence(err.Error()), statusCodeOf(err))
}

// statusCodeOf returns the HTTP status code of an API error, or 500 for any other error.
func statusCodeOf(err error) int {
	if statusErr, ok := errors.AsType[*apierrors.StatusError](err); ok {
		return int(statusErr.Status().Code)
	}
	return http.StatusInternalServerError
}

func showUnknownPage(req *pageRequest) error {
	return req.renderErrorPage(http.StatusNotFound, "The console has no page at this address.")
}
