//go:build !cluster

package test

import (
	"bytes"
	"database/sql"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stokefn/stoke/internal/stoketest"
)

func awaitAnswer(t *testing.T, s *stoketest.Server, path, text string) {
	t.Helper()
	stoketest.Eventually(t, path+" answers "+text, func() bool { return s.Get(path).Body == text })
}

// noisy returns a Node function that is too big to be a literal, however it is compressed.
func noisy(text string) string {
	noise := make([]byte, 400<<10)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	return fmt.Sprintf("%s // %x", answering(text), noise)
}

func TestAFullDiskRefusesWritesServesOnAndRecovers(t *testing.T) {
	t.Parallel()
	stoketest.Need(t, stoketest.Node, stoketest.Root)
	disk := t.TempDir()
	stoketest.Must(t, syscall.Mount("tmpfs", disk, "tmpfs", 0, "size=64m"))
	t.Cleanup(func() { stoketest.Must(t, syscall.Unmount(disk, syscall.MNT_DETACH)) })
	s, in := stoketest.Setup{DataDir: filepath.Join(disk, "data")}.Start(t), newInbox(t, "127.0.0.1")
	s.Create("warm.js", probe)
	s.Create("cold.js", answering("cold"))
	s.Create("later.js", `const relay = ((module) => { `+in.relay+`; return module.exports; })({});
		module.exports = async (context) => (await fetch(context.request.query.gate), relay(context));`)
	g, warm := s.NewGate(t), instanceOf(t, s.Get("/warm"))
	later := func(body string) stoketest.Response {
		return s.Post("/later?gate="+g.URL, body, asyncMode, "Content-Type: text/plain")
	}
	later("before").Expect(t, http.StatusAccepted, "")
	g.Await(1)

	filler := filepath.Join(disk, "filler")
	if err := os.WriteFile(filler, make([]byte, 64<<20), 0o600); !errors.Is(err, syscall.ENOSPC) {
		t.Fatalf("filling the disk gave %v", err)
	}
	big := strings.Repeat("x", 900<<10)
	stoketest.Contains(t, s.Fail("configmap", "create", "big", "--from-file", stoketest.File(t, "big", big)), "disk is full")
	stoketest.Contains(t, s.Fail("deploy", stoketest.File(t, "new.js", noisy("new"))), "disk is full")
	const long = 64 << 20 // more than sockets hold, so it is still being sent when the server fails
	_, err := s.Client.UploadArchive(t.Context(), s.Namespace, bytes.NewReader(make([]byte, long)), long)
	stoketest.Contains(t, fmt.Sprint(err), "disk is full")
	later(big).Expect(t, http.StatusServiceUnavailable, "queue_unavailable")
	stoketest.Contains(t, s.Fail("fn", "test", "cold"), "no space left")
	s.Get("/warm?log=meanwhile").Expect(t, http.StatusOK, warm)
	report, _, healthy := s.Try("check")
	if stoketest.Contains(t, report, "no space left"); healthy {
		t.Error("stoke check passed")
	}

	stoketest.Must(t, os.Remove(filler))
	g.Open()
	later("after").Expect(t, http.StatusAccepted, "")
	stoketest.Eventually(t, "both calls have arrived", func() bool { return in.has("before") && in.has("after") })
	awaitAnswer(t, s, "/cold", "cold")
	s.AwaitOutput("meanwhile", "fn", "log", "warm")
	stoketest.Contains(t, s.Fail("configmap", "get", "big"), "does not exist")
	s.Run("deploy", stoketest.File(t, "new.js", noisy("new")))
	s.Run("check")
	s.Stop()
	s.Launch()
	s.Get("/new").Expect(t, http.StatusOK, "new")
}

// damages are ways to spoil a database.
var damages = map[string]func(data []byte) []byte{
	"not a database": func([]byte) []byte { return bytes.Repeat([]byte("noise"), 2000) },
	"cut short":      func(data []byte) []byte { return data[:len(data)/2] },
	"pages of zeros": func(data []byte) []byte { clear(data[4096:]); return data },
}

func TestADamagedDatabaseIsRefusedAndLeftAloneAndADumpReplacesIt(t *testing.T) {
	s, dump := startServer(t), filepath.Join(t.TempDir(), "dump.zip")
	s.Create("f.js", answering("kept"))
	s.Run("dump", dump)
	s.Stop()
	whole, path := readFile(t, filepath.Join(s.DataDir, "stoke.db")), filepath.Join(s.DataDir, "stoke.db")
	spoilt := []string{"", strings.ReplaceAll(whole, `"functionref":{`, `"functionref"?{`)}
	for _, damage := range damages {
		spoilt = append(spoilt, string(damage([]byte(whole))))
	}
	for _, content := range spoilt {
		writeFile(t, s.DataDir, "stoke.db", content)
		stoketest.Contains(t, s.Fail("serve", "--listen=127.0.0.1:0", "--api-listen=127.0.0.1:0"), path, "is damaged", "stoke restore")
		if readFile(t, path) != content {
			t.Error("the file was changed")
		}
	}

	stoketest.Must(t, os.Remove(path))
	s.Launch()
	s.Run("restore", dump)
	s.Get("/f").Expect(t, http.StatusOK, "kept")
}

func TestDamagedLogsAreSetAside(t *testing.T) {
	s := startServer(t)
	s.Create("f.js", probe)
	for name, damage := range damages {
		s.Stop()
		writeFile(t, s.DataDir, "logs.db", string(damage([]byte(readFile(t, filepath.Join(s.DataDir, "logs.db"))))))
		s.Launch()
		line := strings.ReplaceAll(name, " ", "-")
		instanceOf(t, s.Get("/f?log="+line))
		s.AwaitOutput(line, "fn", "log", "f")
		stoketest.Must(t, os.Remove(filepath.Join(s.DataDir, "logs.db.damaged")))
	}
	stoketest.Contains(t, s.Log(), "earlier output is set aside")

	// SQLite cannot tell that a block of lines is damaged.
	s.Stop()
	db, err := sql.Open("sqlite", filepath.Join(s.DataDir, "logs.db"))
	stoketest.Must(t, err)
	_, err = db.ExecContext(t.Context(), "UPDATE blocks SET messages = x'05ffff'")
	stoketest.Must(t, errors.Join(err, db.Close()))
	s.Launch()
	stoketest.Equal(t, "the log", s.Run("fn", "log", "f"), "")
	instanceOf(t, s.Get("/f?log=anew"))
	s.AwaitOutput("anew", "fn", "log", "f")
}

// spoil overwrites each file that matches a pattern and holds a text.
func spoil(t *testing.T, pattern, text string) {
	t.Helper()
	paths, _ := filepath.Glob(pattern)
	n := 0
	for _, path := range paths {
		if data, _ := os.ReadFile(path); bytes.Contains(data, []byte(text)) {
			stoketest.Must(t, os.WriteFile(path, []byte("{ damage"), 0o644))
			n++
		}
	}
	if n == 0 {
		t.Fatalf("nothing in %s holds %q", pattern, text)
	}
}

func TestADamagedArchiveIsNeverRunAndIsMadeAgain(t *testing.T) {
	s := startServer(t)
	archives := filepath.Join(s.DataDir, "archives", "default", "*")
	s.Create("literal.js", answering("literal"))
	spoil(t, archives, "literal")
	stoketest.Contains(t, s.Fail("fn", "test", "literal"), "is damaged")
	awaitAnswer(t, s, "/literal", "literal")

	uploaded := stoketest.File(t, "uploaded.js", noisy("uploaded"))
	s.Run("deploy", uploaded)
	s.Stop()
	spoil(t, archives, "uploaded")
	s.Launch()
	s.Get("/uploaded").Expect(t, http.StatusServiceUnavailable, "could not be fetched")
	s.AwaitOutput("deploy the code again", "fn", "getmeta", "uploaded")
	s.Run("deploy", uploaded)
	s.Get("/uploaded").Expect(t, http.StatusOK, "uploaded")
}

func TestDamagedCodeInTheCacheIsUnpackedAgain(t *testing.T) {
	s := startServer(t)
	cache := filepath.Join(s.DataDir, "run", "code", "*")
	s.Create("f.js", answering("whole"), "--onceonly")
	s.Get("/f").Expect(t, http.StatusOK, "whole")
	entries, _ := filepath.Glob(cache)
	stoketest.Must(t, os.RemoveAll(entries[0]))
	s.Get("/f").Expect(t, http.StatusOK, "whole")

	spoil(t, filepath.Join(cache, "*"), "whole")
	s.Get("/f").Expect(t, http.StatusInternalServerError, "failed to load")
	awaitAnswer(t, s, "/f", "whole")
}
