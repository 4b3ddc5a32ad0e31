package runtimes

import (
	"net/http"
	"testing"

	"github.com/stokefn/stoke/internal/stoketest"
	"github.com/stokefn/stoke/test/harness"
)

func TestStaticSites(t *testing.T) {
	stoke := harness.StartNode(t)

	t.Run("a directory of pages needs no flag", func(t *testing.T) {
		stoke.Run(sourceFiles{"index.html": "home", "js/app.js": "0123456789", "docs/index.html": "docs"}.deployArgs(t, "site")...)
		stoke.Get("/site").Expect(t, http.StatusOK, "home")
		stoketest.Equal(t, "the redirect", stoke.Get("/site/docs").Header.Get("Location"), "./docs/")
		stoketest.Equal(t, "the redirect for a browser", stoke.Get("/site", "Accept: text/html").Header.Get("Location"), "./site/")

		script := stoke.Get("/site/js/app.js", "Range: bytes=2-4").Expect(t, http.StatusPartialContent, "234")
		stoketest.Contains(t, script.Header.Get("Content-Type"), "text/javascript")
		stoke.Get("/site/js/app.js", "If-None-Match: "+script.Header.Get("ETag")).Expect(t, http.StatusNotModified, "")
	})
	t.Run("a script beside the page may be a server's source, so it is not published unasked", func(t *testing.T) {
		harness.SkipIfShort(t)
		stderr := stoke.Fail(sourceFiles{"index.html": "home", "app.js": "document.title = ''"}.deployArgs(t, "mixed")...)
		stoketest.Contains(t, stderr, "add --static DIRECTORY")
	})
	t.Run("a build's output is served with a fallback, and its source is not", func(t *testing.T) {
		harness.SkipIfShort(t)
		stoke.Run(sourceFiles{
			"package.json": `{"scripts": {"build": "node make.js", "start": "vite"}}`,
			"make.js":      "fs = require('fs'); fs.mkdirSync('dist'); fs.writeFileSync('dist/index.html', process.env.TITLE);",
		}.deployArgs(t, "app", "--static=dist", "--fallback=index.html", "--build-env=TITLE=built")...)
		stoke.Get("/app/orders/7").Expect(t, http.StatusOK, "built")
		stoke.Get("/app/make.js").Expect(t, http.StatusNotFound, "")
	})
}
