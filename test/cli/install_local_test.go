//go:build !cluster

package cli

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/stokefn/stoke/internal/stoketest"
	"github.com/stokefn/stoke/test/harness"
)

func TestAnInstalledStokeRunsFunctionsWithTheCheckoutGone(t *testing.T) {
	harness.SkipIfQuick(t)
	t.Parallel()
	stoketest.Need(t, stoketest.Node, stoketest.Git, stoketest.Make)
	const version, platform = "v0.9.9", runtime.GOOS + "-" + runtime.GOARCH
	const release = "stoke-" + version + "-" + platform
	origin := t.TempDir()
	clone := t.TempDir()
	unpacked := t.TempDir()
	installed := t.TempDir()

	copyTrackedFiles(t, "../..", origin)
	runIn(t, origin, "git init")
	runIn(t, origin, "git add --force .")
	runIn(t, origin, "git -c user.name=Test -c user.email=test@example.com commit --no-gpg-sign --no-verify -m Release")
	runIn(t, origin, "git tag --no-sign "+version)
	runIn(t, clone, "git clone", "file://"+origin, ".")

	runIn(t, clone, "make dist PLATFORMS="+platform)
	archive := filepath.Join(clone, "dist", "release", release+".tar.gz")
	stoketest.Contains(t, harness.ReadFile(t, filepath.Join(clone, "dist", "release", "SHA256SUMS")),
		fmt.Sprintf("%x  %s.tar.gz\n", sha256.Sum256([]byte(harness.ReadFile(t, archive))), release))
	stoketest.Contains(t, runIn(t, unpacked, "tar -tzf", archive), release+"/LICENSE", release+"/README.md", release+"/deploy/systemd/stoke.service")
	runIn(t, unpacked, "tar -xzf", archive)
	runIn(t, clone, "env CGO_ENABLED=0", "GOFLAGS="+stoketest.GoFlags, "GOBIN="+installed, "go", "install", "-buildvcs=true", "./cmd/stoke")
	stoketest.Must(t, os.RemoveAll(origin))
	stoketest.Must(t, os.RemoveAll(clone))

	for name, dir := range map[string]string{"archive": filepath.Join(unpacked, release), "go install": installed} {
		t.Run(name, func(t *testing.T) {
			stoke := stoketest.Setup{Program: filepath.Join(dir, "stoke"), Dir: t.TempDir()}.Start(t)
			stoketest.Contains(t, stoke.Run("version")+"\n", "client: "+version+"\n", "server: "+version+"\n")
			stoke.Run("deploy", stoketest.File(t, "script.js", harness.Answering("from Node")))
			stoke.Get("/script").Expect(t, http.StatusOK, "from Node")
			stoke.Run("deploy", stoketest.File(t, "shell.sh", "#!/bin/sh\nprintf 'from a shell'\n"))
			stoke.Get("/shell").Expect(t, http.StatusOK, "from a shell")
		})
	}
}

// copyTrackedFiles copies the files of a Git checkout that are not ignored, including uncommitted changes.
func copyTrackedFiles(t *testing.T, from, to string) {
	names := runIn(t, from, "git ls-files -z --cached --others --exclude-standard")
	for name := range strings.SplitSeq(strings.TrimSuffix(names, "\x00"), "\x00") {
		content, err := os.ReadFile(filepath.Join(from, name))
		if errors.Is(err, fs.ErrNotExist) {
			continue // the file was deleted, but the deletion is not staged
		}
		stoketest.Must(t, err)
		path := filepath.Join(to, name)
		stoketest.Must(t, os.MkdirAll(filepath.Dir(path), 0o755))
		stoketest.Must(t, os.WriteFile(path, content, 0o644))
	}
}

// runIn runs a command in dir, and returns its stdout. command is split at spaces, and more is appended unsplit.
// Variables that a Git hook or an outer make may have set are removed from the command's environment.
func runIn(t *testing.T, dir, command string, more ...string) string {
	t.Helper()
	args := append(strings.Fields(command), more...)
	cmd := exec.CommandContext(t.Context(), args[0], args[1:]...)
	var stderr strings.Builder
	cmd.Dir = dir
	cmd.Stderr = &stderr
	for _, v := range cmd.Environ() {
		if !strings.HasPrefix(v, "GIT_") && !strings.HasPrefix(v, "MAKE") && !strings.HasPrefix(v, "VERSION=") {
			cmd.Env = append(cmd.Env, v)
		}
	}
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", strings.Join(args, " "), err, out, &stderr)
	}
	return string(out)
}
