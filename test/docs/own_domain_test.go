//go:build !cluster

package docs

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stokefn/stoke/test/harness"
)

const ownDomainPage = "own-domain"

// withTestDomain moves statements from the guide's domain to a domain that onlyParsed does not exclude.
func withTestDomain(statements []string) (moved []string) {
	for _, statement := range statements {
		moved = append(moved, strings.ReplaceAll(statement, "example.com", "example.net"))
	}
	return moved
}

// checkOwnDomainGuide runs the guide's statements against a server that gets its certificates from a real authority.
func checkOwnDomainGuide(t *testing.T, files map[string]string, statements []string) {
	authority := harness.StartPebble(t, 90*24*time.Hour)
	session := newShellSession(t, ownDomainPage, files, authority.Setup("--http-listen=127.0.0.1:"+authority.HTTPPort))
	session.defined += fmt.Sprintf(`curl() { command curl --fail --silent --show-error --noproxy '*' --cacert %q --connect-to :443:127.0.0.1:%s --connect-to :80:127.0.0.1:%s "$@"; }`+"\n",
		authority.RootFile, authority.HTTPSPort, authority.HTTPPort)
	session.runStatements(statements, withTestDomain([]string{"Welcome to the shop", "Location: https://shop.example.com"}))
	session.server.AwaitOutput("the certificate for shop.example.net is from", "route", "get", "shop")
}
