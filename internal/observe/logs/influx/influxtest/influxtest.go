// Package influxtest runs a real InfluxDB for tests.
package influxtest

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"testing"

	"github.com/stokefn/stoke/internal/stoketest"
)

// The admin, without whose password a server refuses everything.
const (
	Username = "stoke"
	Password = "hush@hush/1"
)

// Debian's build has the first of the reporting keys, and InfluxData's the second.
const config = `
reporting-enabled = false
reporting-disabled = true
bind-address = "127.0.0.1:0"
[meta]
dir = "%[1]s/meta"
[data]
dir = "%[1]s/data"
wal-dir = "%[1]s/wal"
[monitor]
store-enabled = false
[http]
bind-address = "%[2]s"
auth-enabled = true
`

// A Server is an influxd on a free port.
type Server struct {
	*stoketest.Daemon
	// Address is HOST:PORT.
	Address string
}

// Start runs one at an address of this machine, until the test ends.
func Start(tb testing.TB, host string) *Server {
	tb.Helper()
	stoketest.Need(tb, stoketest.InfluxDB)
	s := &Server{Address: net.JoinHostPort(host, stoketest.FreePort(tb, host))}
	s.Daemon = stoketest.StartDaemon(tb, func() bool {
		resp, err := http.Get("http://" + s.Address + "/ping")
		return err == nil && resp.Body.Close() == nil
	}, nil, "influxd", "run", "-config", stoketest.File(tb, "influxdb.conf", fmt.Sprintf(config, tb.TempDir(), s.Address)))
	resp, err := http.PostForm("http://"+s.Address+"/query", url.Values{"q": {"CREATE USER " + Username + " WITH PASSWORD '" + Password + "' WITH ALL PRIVILEGES"}})
	stoketest.Must(tb, err)
	_, err = io.Copy(io.Discard, resp.Body) // the status is sent before the statement has run
	stoketest.Must(tb, errors.Join(err, resp.Body.Close()))
	return s
}

// URL returns a database's, with the admin's credentials.
func (s *Server) URL(database string) string {
	return (&url.URL{Scheme: "http", User: url.UserPassword(Username, Password), Host: s.Address, Path: database}).String()
}
