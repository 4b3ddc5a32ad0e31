// Package influxtest runs a real InfluxDB for tests.
package influxtest

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"testing"

	"github.com/stokefn/stoke/internal/stoketest"
)

// The credentials of the admin user. The server rejects queries and writes that lack them.
const (
	Username = "stoke"
	Password = "hush@hush/1"
)

// config is the server's configuration file. It turns off usage reporting twice, because Debian's build
// reads reporting-enabled and InfluxData's build reads reporting-disabled.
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

// A Server is a running influxd process that listens on a free port.
type Server struct {
	*stoketest.Daemon
	// Address is HOST:PORT.
	Address string
}

// Start starts InfluxDB on host, which must be an address of this machine. The server is stopped when the test ends.
func Start(tb testing.TB, host string) *Server {
	tb.Helper()
	stoketest.Need(tb, stoketest.InfluxDB)
	server := &Server{Address: net.JoinHostPort(host, stoketest.FreePort(tb, host))}
	configFile := stoketest.File(tb, "influxdb.conf", fmt.Sprintf(config, tb.TempDir(), server.Address))
	isReady := func() bool {
		resp, err := http.Get("http://" + server.Address + "/ping")
		return err == nil && resp.Body.Close() == nil
	}
	server.Daemon = stoketest.StartDaemon(tb, isReady, nil, "influxd", "run", "-config", configFile)

	const createAdmin = "CREATE USER " + Username + " WITH PASSWORD '" + Password + "' WITH ALL PRIVILEGES"
	resp, err := http.PostForm("http://"+server.Address+"/query", url.Values{"q": {createAdmin}})
	stoketest.Must(tb, err)
	defer resp.Body.Close()
	// InfluxDB sends the status before it runs the statement. Reading the body waits until the user exists.
	_, err = io.Copy(io.Discard, resp.Body)
	stoketest.Must(tb, err)
	return server
}

// URL returns the URL of a database on the server. The URL includes the admin user's credentials.
func (s *Server) URL(database string) string {
	return (&url.URL{Scheme: "http", User: url.UserPassword(Username, Password), Host: s.Address, Path: database}).String()
}
