//go:build !cluster

package test

import (
	"archive/zip"
	"errors"
	"flag"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stokefn/stoke/client"
	"github.com/stokefn/stoke/internal/stoketest"
)

// Each directory in testdata/stored has what some version of Stoke stored. None may ever be changed or made again.
var newStored = flag.String("new-stored", "", "add a `directory` to testdata/stored, with what this version stores")

// fill gives a server one of everything that it stores.
func fill(t *testing.T, s *stoketest.Server) (secret string) {
	s.Run("secret", "create", "keys", "--from-literal=N=2")
	s.Run("configmap", "create", "settings", "--from-literal=colour=green")
	s.Create("f.js", versioned("one"))
	s.Run("fn", "publish", "f", "--alias=old")
	s.Run("fn", "update", "f", "--code", stoketest.File(t, "f.js", versioned("two")), "--env-from=secret/keys", "--configmap=settings")
	s.Run("route", "create", "old", "--function=f:old", "--url=/old", "--require-token")
	s.Run("timer", "create", "yearly", "--function=f", "--cron", never)
	s.Run("watch", "create", "aliases", "--function=f", "--type=functionaliases")
	s.Deploy("built", stoketest.Dir(t, map[string]string{"build.sh": "#!/bin/sh\nprintf '#!/bin/sh\\necho built' >main; chmod +x main\n"}))
	s.Create("py.py", "def main():\n    print('said long ago')\n    return 'python'\n", "-n", "other")
	s.Get("/py").Expect(t, http.StatusOK, "python")
	s.AwaitOutput("said long ago", "fn", "log", "py", "-n", "other")

	s.Create("events.js", receiver, "--async-retry-backoff=5m")
	s.Run("mqtrigger", "create", "orders", "--function=f", "--mqtype=statestore", "--topic=orders")
	s.Run("topic", "publish", "orders", `--data="an order"`)
	s.AwaitOutput(" 0 events", "check")
	callLater(t, s.Platform, "/events?fail=422", "rejected")
	deadLetters(t, s.Platform, "events", 1)
	callLater(t, s.Platform, "/events?fail=500", "waiting")
	deliveries(t, s.Platform, "events", 2)
	return s.Run("token", "create", "caller", "--call-only")
}

func record(t *testing.T, dir string) {
	stoketest.Must(t, os.Mkdir(dir, 0o755)) // which fails for one that exists
	s := stoketest.Start(t)
	writeFile(t, dir, "caller", fill(t, s))
	s.Run("dump", filepath.Join(dir, "dump.zip"), "--secrets")
	s.Stop()
	stoketest.Must(t, os.RemoveAll(filepath.Join(s.DataDir, "build-cache")))
	f, err := os.Create(filepath.Join(dir, "data.zip"))
	stoketest.Must(t, err)
	w := zip.NewWriter(f)
	stoketest.Must(t, errors.Join(w.AddFS(os.DirFS(s.DataDir)), w.Close(), f.Close()))
}

func wantResources(t *testing.T, s *stoketest.Server, secret string) {
	for path, answer := range map[string]string{"/f": "two2", "/old": "one", "/built": "built", "/py": "python"} {
		s.Get(path, "Authorization: Bearer "+secret).Expect(t, http.StatusOK, answer)
	}
	s.Get("/old").Expect(t, http.StatusUnauthorized, "")
	stoketest.Equal(t, "the versions", versionsOf(s.Platform, "f"), "1 2")
	stoketest.Equal(t, "the timer's answer", s.Run("timer", "run", "yearly"), "two2")
	stoketest.Contains(t, s.Run("configmap", "get", "settings", "-o", "yaml")+s.Run("mqtrigger", "list")+s.Run("watch", "list"), "colour: green", "orders", "aliases")
	s.Run("fn", "rollback", "f")
	s.Get("/f").Expect(t, http.StatusOK, "one")
}

func TestWhatEarlierVersionsStoredOpensWhole(t *testing.T) {
	t.Parallel()
	stoketest.Need(t, stoketest.Node, stoketest.Python)
	if *newStored != "" {
		record(t, filepath.Join("testdata", "stored", *newStored))
	}
	dirs, _ := filepath.Glob("testdata/stored/*")
	if len(dirs) == 0 {
		t.Fatal("testdata/stored is empty")
	}
	for _, dir := range dirs {
		t.Run(filepath.Base(dir)+"/data", func(t *testing.T) {
			t.Parallel()
			setup := stoketest.Setup{DataDir: t.TempDir(), Flags: []string{"--log-retention=0"}}
			packed, err := zip.OpenReader(filepath.Join(dir, "data.zip"))
			stoketest.Must(t, err)
			stoketest.Must(t, errors.Join(os.CopyFS(setup.DataDir, packed), packed.Close()))
			s := setup.Start(t)
			stoketest.Contains(t, s.Run("fn", "log", "py", "-n", "other")+s.Run("topic", "peek", "orders"), "said long ago", "an order")
			letters, err := s.Client.DeadLetters(t.Context(), s.Namespace, client.DeadLetterOptions{}, 1)
			stoketest.Must(t, err)
			stoketest.Contains(t, s.Run("fn", "dlq", "show", letters[0].ID, "--show-credentials"), "POST /?fail=422", "rejected")
			stoketest.Eventually(t, "the call that waited has not been lost", func() bool {
				return regexp.MustCompile(` (1 event and 1|0 events and 2) dead`).MatchString(s.Run("check"))
			})
			wantResources(t, s, readFile(t, filepath.Join(dir, "caller")))
		})
		t.Run(filepath.Base(dir)+"/dump", func(t *testing.T) {
			s := startEmptyServer(t)
			s.Run("restore", filepath.Join(dir, "dump.zip"))
			wantResources(t, s, s.Token)
		})
	}
}
