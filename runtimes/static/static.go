// Package static serves a directory of files that never change.
package static

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"io"
	"mime"
	"net/http"
	"os"
	"path"
	"slices"
	"strings"
	"sync"
	"time"
)

// notFoundPage is sent, with status 404, for a missing page of a site that has no fallback.
const notFoundPage = "404.html"

// extraTypes holds the types of common files that Go's own table may lack. A machine's table is often missing.
var extraTypes = map[string]string{
	".map": "application/json", ".md": "text/markdown; charset=utf-8", ".webmanifest": "application/manifest+json",
	".otf": "font/otf", ".ttf": "font/ttf", ".woff": "font/woff", ".woff2": "font/woff2",
	".m3u8": "application/vnd.apple.mpegurl", ".ts": "video/mp2t", ".cjs": "text/javascript; charset=utf-8",
}

type site struct {
	root     *os.Root
	fallback string
	// etags maps the name of each file that has been served to its ETag.
	etags sync.Map
}

// New returns a handler that serves the files in dir. fallback, if it is not empty, names the file that answers for a missing page.
func New(dir, fallback string) (http.Handler, error) {
	root, err := os.OpenRoot(dir)
	return &site{root: root, fallback: fallback}, err
}

func (s *site) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Method != http.MethodGet && r.Method != http.MethodHead {
		w.Header().Set("Allow", "GET, HEAD")
		http.Error(w, "Method Not Allowed", http.StatusMethodNotAllowed)
		return
	}
	name := path.Join(".", path.Clean("/"+r.URL.Path))
	index := path.Join(name, "index.html")
	switch {
	case isHidden(name):
		s.serveNotFound(w, r)
	case s.hasFile(name):
		s.serveFile(w, r, name)
	case s.hasFile(index) && needsSlash(r, name):
		redirectWithSlash(w, r)
	case s.hasFile(index):
		s.serveFile(w, r, index)
	case s.hasFile(name + ".html"):
		s.serveFile(w, r, name+".html")
	case s.fallback != "" && (path.Ext(name) == "" || name == "." || wantsPage(r)):
		// A missing script or image is not a page. It gets a 404, because a browser could not use the fallback.
		s.serveFile(w, r, s.fallback)
	default:
		s.serveNotFound(w, r)
	}
}

// isHidden reports whether any part of a path begins with a dot. Such files hold settings, and sometimes secrets.
func isHidden(name string) bool {
	return slices.ContainsFunc(strings.Split(name, "/"), func(part string) bool {
		return strings.HasPrefix(part, ".") && part != "." && part != ".well-known"
	})
}

func (s *site) hasFile(name string) bool {
	info, err := s.root.Stat(name)
	return err == nil && info.Mode().IsRegular()
}

func wantsPage(r *http.Request) bool { return strings.Contains(r.Header.Get("Accept"), "text/html") }

// sentPath returns the path that the client sent, with the route's prefix.
func sentPath(r *http.Request) string {
	sent, _, _ := strings.Cut(r.Header.Get("X-Fission-Full-Url"), "?")
	if sent == "" || r.Header.Get("X-Stoke-Prefix") == "" {
		return r.URL.EscapedPath()
	}
	return sent
}

// needsSlash reports whether a directory's URL must end in a slash for the relative links on its page to work.
// The site's own URL is redirected only for a browser, so that the URL that deploy prints works for every client.
func needsSlash(r *http.Request, name string) bool {
	return !strings.HasSuffix(sentPath(r), "/") && (name != "." || wantsPage(r))
}

func redirectWithSlash(w http.ResponseWriter, r *http.Request) {
	// The location is relative, so that no path can make it name another host.
	location := "./" + path.Base(sentPath(r)) + "/"
	if r.URL.RawQuery != "" {
		location += "?" + r.URL.RawQuery
	}
	w.Header().Set("Location", location)
	w.Header().Set("Cache-Control", "no-cache")
	w.WriteHeader(http.StatusMovedPermanently)
}

func (s *site) serveFile(w http.ResponseWriter, r *http.Request, name string) {
	file, err := s.root.Open(name)
	if err != nil {
		http.NotFound(w, r)
		return
	}
	defer file.Close()
	etag, err := s.etagOf(name, file)
	if err != nil {
		http.Error(w, "Internal Server Error", http.StatusInternalServerError)
		return
	}
	w.Header().Set("ETag", etag)
	// A browser asks each time whether its copy is current, so that a deploy shows at once.
	w.Header().Set("Cache-Control", "no-cache")
	if contentType := typeOf(name); contentType != "" {
		w.Header().Set("Content-Type", contentType)
	}
	// An unpacked file's time says nothing about its content, so it is not sent.
	http.ServeContent(w, r, name, time.Time{}, file)
}

// etagOf returns a hash of a file's content. It is the same in every instance and version that has that content.
func (s *site) etagOf(name string, file io.ReadSeeker) (string, error) {
	if etag, ok := s.etags.Load(name); ok {
		return etag.(string), nil
	}
	hash := sha256.New()
	if _, err := io.Copy(hash, file); err != nil {
		return "", err
	}
	etag := fmt.Sprintf(`"%.16x"`, hash.Sum(nil))
	s.etags.Store(name, etag)
	_, err := file.Seek(0, io.SeekStart)
	return etag, err
}

// typeOf returns a file's media type, or "" if its extension is unknown.
func typeOf(name string) string {
	extension := strings.ToLower(path.Ext(name))
	return cmp.Or(extraTypes[extension], mime.TypeByExtension(extension))
}

func (s *site) serveNotFound(w http.ResponseWriter, r *http.Request) {
	page, err := s.root.ReadFile(notFoundPage)
	if err != nil {
		http.NotFound(w, r)
		return
	}
	w.Header().Set("Content-Type", typeOf(notFoundPage))
	w.WriteHeader(http.StatusNotFound)
	_, _ = w.Write(page) // An error means that the caller has disconnected.
}
