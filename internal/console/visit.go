package console

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"html/template"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/client"
)

// templates are parsed on first use, since every sandbox starts this binary anew.
var templates = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("").Funcs(template.FuncMap{
		"count": count, "percent": percent, "latency": latency, "rate": rate, "ago": ago, "plural": plural, "sentence": sentence,
		"readable": readable, "functionPath": functionPath, "short": shortVersion, "health": healthOfObject, "alarming": alarming,
	}).ParseFS(files, "templates/*.html"))
})

// A visit is one request from a browser that is signed in.
type visit struct {
	w   http.ResponseWriter
	r   *http.Request
	ctx context.Context
	api *client.Client
	// zone is the browser's.
	zone *time.Location

	Server v1.ServerInfo
	Query  url.Values
}

func (c *console) newVisit(w http.ResponseWriter, r *http.Request, token string) (*visit, error) {
	api, err := client.New(client.Config{Server: "http://" + r.Host, Token: token, Transport: inProcess{c.api, r}})
	if err != nil {
		return nil, err
	}
	minutes, _ := strconv.Atoi(r.Header.Get("X-Utc-Offset")) // without it, times are in UTC
	v := &visit{w: w, r: r, ctx: r.Context(), api: api, zone: time.FixedZone("", minutes%(24*60)*60), Query: r.URL.Query()}
	v.Server, err = api.Info(v.ctx)
	return v, err
}

// function returns the names in the URL.
func (v *visit) function() (namespace, name string) {
	return v.r.PathValue("namespace"), v.r.PathValue("name")
}

// CanWrite says whether to offer actions. It is the API that refuses them.
func (v *visit) CanWrite() bool { return v.Server.Token.Access == v1.AccessFull }

// Time formats a moment as the browser's clock has it.
func (v *visit) Time(layout string, t time.Time) string { return t.In(v.zone).Format(layout) }

// With returns this page's URL with parameters, given as names and values, changed. An empty value removes one.
func (v *visit) With(pairs ...string) string {
	query := v.r.URL.Query()
	for i := 0; i+1 < len(pairs); i += 2 {
		if query.Set(pairs[i], pairs[i+1]); pairs[i+1] == "" {
			query.Del(pairs[i])
		}
	}
	return (&url.URL{Path: v.r.URL.Path, RawQuery: query.Encode()}).String()
}

// page answers with a template inside the layout.
func (v *visit) page(status int, title, name string, data any) error {
	var body strings.Builder
	if err := templates().ExecuteTemplate(&body, name, data); err != nil {
		return err
	}
	return v.fragment(status, "layout", struct {
		*visit
		Title string
		Body  template.HTML
	}{v, title, template.HTML(body.String())})
}

func (v *visit) fragment(status int, name string, data any) error {
	var html bytes.Buffer
	if err := templates().ExecuteTemplate(&html, name, data); err != nil {
		return err
	}
	v.w.Header().Set("Content-Type", "text/html; charset=utf-8")
	v.w.WriteHeader(status)
	_, _ = html.WriteTo(v.w) // the browser may have gone
	return nil
}

// say answers an action with what came of it.
func (v *visit) say(format string, args ...any) error {
	v.w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	fmt.Fprintf(v.w, format, args...)
	return nil
}

// fail answers with a page if one was asked for, and otherwise with text.
func (v *visit) fail(err error) {
	title := http.StatusText(statusOf(err))
	if v.r.Method != http.MethodGet || v.page(statusOf(err), title, "failure", []string{title, sentence(err.Error())}) != nil {
		refuse(v.w, err)
	}
}

func refuse(w http.ResponseWriter, err error) { http.Error(w, sentence(err.Error()), statusOf(err)) }

func statusOf(err error) int {
	if known, ok := errors.AsType[*apierrors.StatusError](err); ok {
		return int(known.Status().Code)
	}
	return http.StatusInternalServerError
}

func (v *visit) notFound(why string) error {
	return v.page(http.StatusNotFound, "Not Found", "failure", []string{"Not Found", why})
}

func noSuchPage(v *visit) error { return v.notFound("The console has no page at this address.") }

// list returns a namespace's objects of one kind.
func list[T v1.Object](v *visit, namespace string) ([]T, error) {
	found, err := client.In[T](v.api, namespace).List(v.ctx, client.ListOptions{})
	return found.Items, err
}
