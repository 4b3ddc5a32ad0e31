//go:build !cluster

package state

import (
	"net/http"
	"path/filepath"
	"testing"

	"github.com/stokefn/stoke/internal/stoketest"
	"github.com/stokefn/stoke/test/harness"
)

// visits is a Node function that counts its calls in a file on its volume.
const visits = `const fs = require('fs'), file = process.env.STOKE_VOLUME + '/visits';
module.exports = async () => (fs.appendFileSync(file, 'x'), String(fs.statSync(file).size));`

func TestADumpWithDataRestoresIntoEitherDatabase(t *testing.T) {
	origin := harness.StartServer(t)
	origin.Create("f.js", relay, "--state")
	origin.Create("worker.js", harness.Receiver)
	origin.Create("visits.js", visits, "--volume=counts")
	ask(t, origin.Platform, "f", "PUT /v1/state/k old")
	ask(t, origin.Platform, "f", "PUT /v1/state/k new")
	origin.Get("/visits").Expect(t, http.StatusOK, "1")
	enqueue := func(stoke *stoketest.Server) string {
		return ask(t, stoke.Platform, "f", "POST /fission-function/worker", "x-fission-invoke-mode: async", "x-stoke-delay: 1h", "x-fission-dedup-key: once")
	}
	accepted := enqueue(origin)
	harness.CallAsync(t, origin.Platform, "/worker?fail=422", "rejected")
	harness.AwaitDeadLetters(t, origin.Platform, "worker", 1)
	_, reader := origin.NewToken("--read-only")

	expectData := func(stoke *stoketest.Server) {
		t.Helper()
		stoketest.Equal(t, "the key", ask(t, stoke.Platform, "f", "GET /v1/state/k"), "200 v2 new")
		stoketest.Equal(t, "the answer to a repeated call", enqueue(stoke), accepted)
		stoketest.Contains(t, stoke.Run("check", "--token", reader), " 1 event,", " 1 dead letter,", " 1 key,")
	}
	file := filepath.Join(t.TempDir(), "dump.zip")
	_, notes, _ := origin.Try("dump", file)
	stoketest.Contains(t, notes, "state, volumes, workflow runs, queued events, dead letters and tokens are left out")
	stoketest.Contains(t, origin.Fail("dump", file, "--data", "--token", reader), "read-only")

	origin.Run("dump", file, "--data")
	_, warnings, _ := origin.Try("restore", file)
	stoketest.Contains(t, warnings, "keyspace default/f: already holds keys", "already has files", "1 are not restored")
	expectData(origin)

	postgres := stoketest.StartPostgres(t)
	onPostgres := stoketest.Start(t, "--database-url", postgres.URL)
	laterFile := filepath.Join(t.TempDir(), "later.zip")
	origin.Run("dump", laterFile, "--data")
	for _, args := range [][]string{{file}, {file}, {laterFile}, {laterFile, "-n", "default"}} {
		onPostgres.Run(append([]string{"restore"}, args...)...)
		expectData(onPostgres)
	}
	onPostgres.Get("/visits").Expect(t, http.StatusOK, "2")

	onPostgres.Run("dump", file, "--data")
	onSQLite := stoketest.Start(t)
	onSQLite.Run("restore", file)
	expectData(onSQLite)
	onSQLite.Get("/visits").Expect(t, http.StatusOK, "3")

	t.Run("a server that is given PostgreSQL moves its data there, and does not start without it", func(t *testing.T) {
		origin.Stop()
		moved := stoketest.Setup{DataDir: origin.DataDir, Flags: []string{"--database-url", postgres.NewSchema(t)}}.Start(t)
		expectData(moved)
		moved.Stop()
		stoketest.Contains(t, moved.Fail("serve", "--listen=127.0.0.1:0", "--api-listen=127.0.0.1:0"), "are in PostgreSQL at 127.0.0.1")
	})
}
