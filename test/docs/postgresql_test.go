//go:build !cluster

package docs

import (
	"net/http"
	"net/url"
	"path/filepath"
	"strings"

	"github.com/stokefn/stoke/internal/stoketest"
)

// checkPostgreSQLGuide runs the guide's statements against a real database, and then sends the burst that the guide describes.
// The database allows hardly more connections than the guide promises, so any excess fails a request.
func checkPostgreSQLGuide(session *shellSession, statements []string) {
	t := session.t
	database := stoketest.StartPostgres(t, "max_connections=41")
	address, err := url.Parse(database.URL)
	stoketest.Must(t, err)
	stoketest.NeedNodeLibrary(t, filepath.Join(session.dir, "stock"), "pg", "pg")
	for i, statement := range statements {
		statements[i] = strings.ReplaceAll(statement, "5432", address.Port())
	}
	session.runStatements(statements, docOutputs["postgresql"])

	answers := stoketest.InParallel(2500, func(int) stoketest.Response { return session.server.Get("/stock?item=tea") })
	for _, answer := range answers() {
		answer.Expect(t, http.StatusOK, "tea")
	}
}
