//go:build !cluster

package test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stokefn/stoke/internal/stoketest"
)

// importGraph returns what each package's non-test code imports on any
// platform. The module's own packages are named by their directories.
func importGraph(t *testing.T) map[string][]string {
	graph := map[string][]string{}
	for _, system := range []string{"linux", "darwin", "windows"} {
		list := exec.CommandContext(t.Context(), "go", "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`, "./...")
		list.Dir, list.Env, list.Stderr = "..", append(os.Environ(), "GOOS="+system), t.Output()
		out, err := list.Output()
		stoketest.Must(t, err)
		for line := range strings.Lines(strings.ReplaceAll(string(out), "github.com/stokefn/stoke/", "")) {
			fields := strings.Fields(line)
			graph[fields[0]] = append(graph[fields[0]], fields[1:]...)
			// The test cache does not see what go list reads.
			_, err := os.ReadDir(filepath.Join("..", fields[0]))
			stoketest.Must(t, err)
		}
	}
	return graph
}

// within reports whether a package is at or below a path that expr matches.
func within(expr, pkg string) bool {
	return regexp.MustCompile("^(" + expr + ")(/|$)").MatchString(pkg)
}

func TestImportsFollowTheLayers(t *testing.T) {
	t.Parallel()
	graph := importGraph(t)
	const anything, nothing = ".*", ""
	for _, rule := range []struct {
		name                string
		from, exceptFrom    string
		forbidden, exceptTo string
	}{
		{"only the server knows the local backend", anything, "internal/(server|backend/local)", "internal/backend/local", nothing},
		{"only the server knows the Kubernetes backend", anything, "internal/(server|backend/kube|stoketest)", "internal/backend/kube", "internal/backend/kube/admin"},
		{"only the command line reaches a cluster from outside", anything, "internal/(cli|stoketest)", "internal/backend/kube/admin", nothing},
		{"only the command line starts a server", anything, "internal/(cli|server)", "internal/server", nothing},
		{"the core has no Kubernetes client", anything, "internal/backend/kube", "k8s.io/client-go|sigs.k8s.io/controller-runtime", "k8s.io/client-go/util/workqueue"},
		{"callers reach instances through dispatch", "internal/(serving/router|apiserver|events/(trigger|async|mq|timer|watch)|cli)", nothing, "internal/compute/(pool|fetcher)", nothing},
		{"public packages hold nothing of the server", "api|client", nothing, "internal|runtimes", "internal/(resource/(kind|pathpattern|schedule)|storage/datadir)"},
		{"nor does what they import", "internal/(resource/(kind|pathpattern|schedule)|storage/datadir)", nothing, "internal|runtimes", nothing},
		{"the ground floor rests on nothing above it", "internal/(resource/store|storage/(blob|archive)|observe/logs|sleep)", ".*test", "internal", "internal/(resource/(store|kind)|storage/(blob|archive|sqlite)|observe/logs|limit|sleep)"},
		{"only message queue triggers know the brokers", anything, "internal/(events/(mq|broker)|server|stoketest)|bench", "internal/events/broker/.+", nothing},
		{"the console knows only what the API tells it", "internal/console", nothing, "internal", "internal/(resource/(kind|condition)|failure|serving/dispatch)"},
		{"only tests use test helpers", anything, ".*test|bench", "internal/.*test|testing", nothing},
	} {
		t.Run(rule.name, func(t *testing.T) {
			broken, checked := map[string]bool{}, 0
			for pkg, imports := range graph {
				if !within(rule.from, pkg) || within(rule.exceptFrom, pkg) {
					continue
				}
				checked++
				for _, imported := range imports {
					if within(rule.forbidden, imported) && !within(rule.exceptTo, imported) {
						broken[pkg+" imports "+imported] = true
					}
				}
			}
			for breach := range broken {
				t.Error(breach)
			}
			if checked == 0 {
				t.Error("the rule applies to no package")
			}
		})
	}
}
