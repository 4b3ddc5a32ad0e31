// Package influxtest runs a real InfluxDB for tests.
package influxtest

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os/exec"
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
	// Address is HOST:PORT.
	Address string

	tb     testing.TB
	config string
	cmd    *exec.Cmd
}

// Start runs one at an address of this machine, until the test ends.
func Start(tb testing.TB, host string) *Server {
	tb.Helper()
	stoketest.Need(tb, "InfluxDB", "influxd", "version")
	listener, err := net.Listen("tcp", host+":0")
	stoketest.Must(tb, err)
	s := &Server{Address: listener.Addr().String(), tb: tb}
	s.config = stoketest.File(tb, "influxdb.conf", fmt.Sprintf(config, tb.TempDir(), s.Address))
	stoketest.Must(tb, listener.Close())
	tb.Cleanup(s.Kill)
	s.Launch()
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

// Launch starts the server again after Kill, on the same port and with the same data.
func (s *Server) Launch() {
	s.tb.Helper()
	cmd := exec.Command("influxd", "run", "-config", s.config)
	stoketest.Must(s.tb, cmd.Start())
	s.cmd = cmd
	stoketest.Eventually(s.tb, "InfluxDB answers", func() bool {
		resp, err := http.Get("http://" + s.Address + "/ping")
		return err == nil && resp.Body.Close() == nil
	})
}

// Kill ends the server, if it runs.
func (s *Server) Kill() {
	if s.cmd != nil {
		_, _ = s.cmd.Process.Kill(), s.cmd.Wait()
		s.cmd = nil
	}
}
