//go:build !cluster

package runtimes

import (
	"net/http"
	"os/exec"
	"regexp"
	"testing"

	"github.com/stokefn/stoke/internal/stoketest"
	"github.com/stokefn/stoke/test/harness"
)

func TestANextJSAppDeploysUnchanged(t *testing.T) {
	harness.SkipIfQuick(t)
	t.Parallel()
	stoketest.Need(t, stoketest.Node, stoketest.NPMRegistry)
	// The race detector would make the server take minutes to unpack the 300 MB that Next.js installs.
	program, err := exec.LookPath("stoke")
	stoketest.Must(t, err)
	stoke := stoketest.Setup{Program: program}.Start(t)

	_, stderr, isDeployed := stoke.Try("deploy", "--name=f", "--url=/", stoketest.Dir(t, map[string]string{
		"package.json": `{
			"scripts": {"dev": "next dev", "build": "next build", "start": "next start"},
			"dependencies": {"next": "` + stoketest.NextVersion + `", "react": "19.2.0", "react-dom": "19.2.0"}
		}`,
		"app/layout.js":         "export default ({ children }) => <html><body>{children}</body></html>;",
		"app/page.js":           "export default async ({ searchParams }) => <p>{`Hello, ${(await searchParams).name}`}</p>;",
		"app/api/[id]/route.js": "export const POST = async (request, { params }) => Response.json(await params, { status: 201 });",
		"public/robots.txt":     "User-agent: *",
	}), "--build-env=NEXT_TELEMETRY_DISABLED=1")
	if !isDeployed {
		t.Fatal(stderr)
	}
	stoketest.Contains(t, stderr, `f runs the command "next start" (from the start script in package.json)`)

	page := stoke.Get("/?name=Ada").Expect(t, http.StatusOK, "<p>Hello, Ada</p>")
	script := regexp.MustCompile(`/_next/static/[^"]+\.js`).FindString(page.Body)
	stoketest.Contains(t, stoke.Get(script).Header.Get("Content-Type"), "javascript")
	stoke.Post("/api/7", "").Expect(t, http.StatusCreated, `{"id":"7"}`)
	stoke.Get("/robots.txt").Expect(t, http.StatusOK, "User-agent")
	stoke.Get("/absent").Expect(t, http.StatusNotFound, "")
}
