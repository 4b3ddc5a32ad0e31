package static

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stokefn/stoke/internal/stoketest"
)

// serve sends a request, written as "METHOD PATH", with headers that are written as "Name: value".
func serve(t *testing.T, dir, fallback, request string, headers ...string) *httptest.ResponseRecorder {
	handler, err := New(dir, fallback)
	stoketest.Must(t, err)
	method, path, _ := strings.Cut(request, " ")
	r := httptest.NewRequest(method, path, nil)
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		r.Header.Set(name, value)
	}
	w := httptest.NewRecorder()
	handler.ServeHTTP(w, r)
	return w
}

func TestPathsFindTheirFiles(t *testing.T) {
	top := stoketest.Dir(t, map[string]string{
		"secret.txt": "secret", "site/index.html": "home", "site/404.html": "lost", "site/about.html": "about", "site/docs/index.html": "docs",
		"site/img/a b.png": "image", "site/.env": "secret", "site/.well-known/key": "key",
	})
	dir := filepath.Join(top, "site")
	stoketest.Must(t, os.Symlink("../secret.txt", filepath.Join(dir, "link.txt")))
	for _, c := range []struct {
		request, fallback string
		status            int
		body              string
	}{
		{"GET /", "", 200, "home"},
		{"GET /index.html", "", 200, "home"},
		{"GET /about", "", 200, "about"},
		{"GET /docs/", "", 200, "docs"},
		{"GET /docs", "", 301, ""},
		{"GET /img/a%20b.png", "", 200, "image"},
		{"GET /.well-known/key", "", 200, "key"},
		{"HEAD /about", "", 200, ""},
		{"POST /about", "", 405, "Method Not Allowed\n"},
		{"GET /img/", "", 404, "lost"},
		{"GET /.env", "", 404, "lost"},
		{"GET /%2e%2e/secret.txt", "", 404, "lost"},
		{"GET /link.txt", "", 404, "lost"},
		{"GET /orders/7", "index.html", 200, "home"},
		{"GET /absent.js", "index.html", 404, "lost"},
	} {
		w := serve(t, dir, c.fallback, c.request)
		if w.Code != c.status || w.Body.String() != c.body {
			t.Errorf("%s with the fallback %q: got %d %q, want %d %q", c.request, c.fallback, w.Code, w.Body, c.status, c.body)
		}
	}
	stoketest.Equal(t, "the redirect", serve(t, dir, "", "GET //other.test/../docs?a=1").Header().Get("Location"), "./docs/?a=1")
}

func TestTypes(t *testing.T) {
	for name, want := range map[string]string{
		"a.css": "text/css", "a.mjs": "text/javascript", "A.SVG": "image/svg+xml", "a.wasm": "application/wasm", "a.woff2": "font/woff2", "a.json": "application/json",
	} {
		w := serve(t, stoketest.Dir(t, map[string]string{name: "text"}), "", "GET /"+name)
		stoketest.Contains(t, w.Header().Get("Content-Type"), want)
	}
}

func TestAnETagDependsOnlyOnTheContent(t *testing.T) {
	siteWith := func(content string) string { return stoketest.Dir(t, map[string]string{"a.txt": content}) }
	etag := serve(t, siteWith("0123"), "", "GET /a.txt").Header().Get("ETag")
	stoketest.Equal(t, "the status for the same content", serve(t, siteWith("0123"), "", "GET /a.txt", "If-None-Match: "+etag).Code, http.StatusNotModified)
	stoketest.Equal(t, "the status for other content", serve(t, siteWith("3210"), "", "GET /a.txt", "If-None-Match: "+etag).Code, http.StatusOK)
	stoketest.Equal(t, "a resumed download", serve(t, siteWith("0123"), "", "GET /a.txt", "Range: bytes=2-", "If-Range: "+etag).Body.String(), "23")
	stoketest.Equal(t, "a download resumed after a change", serve(t, siteWith("3210"), "", "GET /a.txt", "Range: bytes=2-", "If-Range: "+etag).Body.String(), "3210")
}
