// Package console is the web console. It renders HTML pages on the server, from data that it reads
// through the API with the signed-in user's token.
//
// The console uses no cookies. Functions are served on another port of the same host, and a browser
// sends a host's cookies to every port. Instead, a browser that navigates to a page first gets the
// shell, a static page with no data. The shell's script requests the same URL again, and sends a
// session secret from the origin's local storage. No other site can make the browser send that secret.
package console

import (
	"embed"
	"net/http"
	"strings"
)

const (
	// rootPath is the prefix of every URL path that the console serves.
	rootPath = "/console/"

	contentSecurityPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
		"base-uri 'none'; form-action 'none'; frame-ancestors 'none'"

	// maxFormBytes limits the size of a form that a browser posts. The largest form is on the Call tab,
	// because that form holds a request body for the function.
	maxFormBytes = 4 << 20
)

//go:embed static templates
var embeddedFiles embed.FS

// A console holds the state that the console's HTTP handlers share.
type console struct {
	api http.Handler
	// tickets holds the single-use secrets of sign-in links.
	tickets credentialStore
	// sessions holds the secrets of signed-in browsers.
	sessions credentialStore
}

// Mount returns a handler that serves the console under /console/, and passes other requests to api.
// The handler redirects /console, and a browser's request for /, to the console.
func Mount(api http.Handler) http.Handler {
	pages := (&console{api: api}).routes()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case strings.HasPrefix(r.URL.Path, rootPath):
			setSecurityHeaders(w.Header())
			pages.ServeHTTP(w, r)
		case shouldRedirectToConsole(r):
			http.Redirect(w, r, rootPath, http.StatusFound)
		default:
			api.ServeHTTP(w, r)
		}
	})
}

func setSecurityHeaders(header http.Header) {
	header.Set("Content-Security-Policy", contentSecurityPolicy)
	header.Set("Cross-Origin-Opener-Policy", "same-origin")
	header.Set("Cross-Origin-Resource-Policy", "same-origin")
	header.Set("Referrer-Policy", "no-referrer")
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Cache-Control", "no-store")
}

func shouldRedirectToConsole(r *http.Request) bool {
	if r.URL.Path == "/" {
		return strings.Contains(r.Header.Get("Accept"), "text/html")
	}
	return r.URL.Path+"/" == rootPath
}

// routes returns the handler for every path under rootPath. The handler rejects cross-origin writes.
func (c *console) routes() http.Handler {
	const function = rootPath + "functions/{namespace}/{name}"
	const run = runsPath + "/{namespace}/{id}"
	signedInRoutes := map[string]pageHandler{
		"GET " + rootPath:                 showUnknownPage,
		"GET " + rootPath + "{$}":         showOverview,
		"GET " + function:                 tabHandler("metrics", loadMetricsTab),
		"GET " + function + "/runs":       tabHandler("runs", loadRunsTab),
		"GET " + function + "/logs":       tabHandler("logs", loadLogsTab),
		"GET " + function + "/call":       tabHandler("call", loadCallTab),
		"GET " + function + "/triggers":   tabHandler("triggers", loadTriggersTab),
		"GET " + function + "/versions":   tabHandler("versions", loadVersionsTab),
		"GET " + function + "/build":      tabHandler("build", loadBuildTab),
		"GET " + function + "/letters":    tabHandler("letters", loadDeadLettersTab),
		"GET " + function + "/logs/lines": streamLogLines,
		"POST " + function + "/call":      callFunction,
		"POST " + function + "/rollback":  rollBackFunction,
		"POST " + function + "/redrive":   redriveDeadLetters,
		"POST " + function + "/purge":     purgeDeadLetters,
		"GET " + runsPath:                 showRuns,
		"GET " + run:                      showRun,
		"POST " + run + "/signal":         signalRun,
		"POST " + run + "/retry":          retryRun,
		"POST " + run + "/cancel":         cancelRun,
	}
	mux := http.NewServeMux()
	for pattern, handle := range signedInRoutes {
		mux.Handle(pattern, c.requireSession(handle))
	}
	mux.HandleFunc("POST "+rootPath+"tickets", c.issueTicket)
	mux.HandleFunc("POST "+rootPath+"session", c.signIn)
	mux.HandleFunc("DELETE "+rootPath+"session", c.signOut)
	mux.Handle("GET "+rootPath+"static/{file}", http.StripPrefix(rootPath, http.FileServerFS(embeddedFiles)))
	return http.NewCrossOriginProtection().Handler(http.MaxBytesHandler(mux, maxFormBytes))
}
