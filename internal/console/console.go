// Package console is the web console: pages rendered from what the API tells the signed-in token.
//
// Functions answer on another port of the same host, and ports do not separate cookies, so
// there are none. A browser that asks for a page gets a shell, whose script asks for the same
// URL again with a session from the origin's own storage. No other site can make it send that.
package console

import (
	"embed"
	"net/http"
	"strings"
)

const (
	root   = "/console/"
	policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
		"base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
	// maxForm bounds what a browser posts, of which a call's body is the most.
	maxForm = 4 << 20
)

//go:embed static templates
var files embed.FS

type console struct {
	api               http.Handler
	tickets, sessions passes
}

// Beside returns a handler that serves the console under /console/, and leaves all else to the API.
func Beside(api http.Handler) http.Handler {
	pages := (&console{api: api}).routes()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch path := r.URL.Path; {
		case strings.HasPrefix(path, root):
			h := w.Header()
			h.Set("Content-Security-Policy", policy)
			h.Set("Cross-Origin-Opener-Policy", "same-origin")
			h.Set("Cross-Origin-Resource-Policy", "same-origin")
			h.Set("Referrer-Policy", "no-referrer")
			h.Set("X-Content-Type-Options", "nosniff")
			h.Set("Cache-Control", "no-store")
			pages.ServeHTTP(w, r)
		case path+"/" == root, path == "/" && strings.Contains(r.Header.Get("Accept"), "text/html"):
			http.Redirect(w, r, root, http.StatusFound)
		default:
			api.ServeHTTP(w, r)
		}
	})
}

func (c *console) routes() http.Handler {
	const function = root + "functions/{namespace}/{name}"
	mux := http.NewServeMux()
	for pattern, handle := range map[string]func(*visit) error{
		"GET " + root:                     noSuchPage,
		"GET " + root + "{$}":             showOverview,
		"GET " + function:                 tab("metrics", loadMetrics),
		"GET " + function + "/logs":       tab("logs", loadLogs),
		"GET " + function + "/call":       tab("call", loadCall),
		"GET " + function + "/triggers":   tab("triggers", loadTriggers),
		"GET " + function + "/versions":   tab("versions", loadVersions),
		"GET " + function + "/build":      tab("build", loadBuild),
		"GET " + function + "/letters":    tab("letters", loadLetters),
		"GET " + function + "/logs/lines": followLogs,
		"POST " + function + "/call":      call,
		"POST " + function + "/rollback":  rollback,
		"POST " + function + "/redrive":   redrive,
		"POST " + function + "/purge":     purge,
	} {
		mux.Handle(pattern, c.signedIn(handle))
	}
	mux.HandleFunc("POST "+root+"tickets", c.issueTicket)
	mux.HandleFunc("POST "+root+"session", c.signIn)
	mux.HandleFunc("DELETE "+root+"session", c.signOut)
	mux.Handle("GET "+root+"static/{file}", http.StripPrefix(root, http.FileServerFS(files)))
	return http.NewCrossOriginProtection().Handler(http.MaxBytesHandler(mux, maxForm))
}
