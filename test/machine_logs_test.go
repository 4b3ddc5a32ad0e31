//go:build !cluster

package test

import (
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/stokefn/stoke/internal/observe/logs/influx/influxtest"
	"github.com/stokefn/stoke/internal/stoketest"
)

func TestLogsInInfluxDBAreFiltered(t *testing.T) {
	t.Parallel()
	stoketest.Need(t, stoketest.Node)
	db := influxtest.Start(t, "127.0.0.1")
	testLogFilters(t, stoketest.Setup{
		Flags: []string{"--log-store=http://" + db.Address + "/stoke"},
		Env:   []string{"STOKE_LOG_STORE_USERNAME=" + influxtest.Username, "STOKE_LOG_STORE_PASSWORD=" + influxtest.Password},
	}.Start(t).Platform)
}

func TestAnOutageOfInfluxDBIsShownAndLosesNoLine(t *testing.T) {
	t.Parallel()
	stoketest.Need(t, stoketest.Node)
	db := influxtest.Start(t, "127.0.0.1")
	s := stoketest.Start(t, "--log-store="+db.URL("stoke"))
	s.Create("f.js", printing)
	say(t, s.Platform, "/f", "before")

	db.Kill()
	s.Post("/f", "meanwhile").Expect(t, http.StatusOK, "ok")
	var report string
	stoketest.Eventually(t, "the check fails", func() bool {
		stdout, _, ok := s.Try("check")
		report = stdout
		return !ok && strings.Contains(report, "1 lines wait")
	})
	refusal := s.Fail("fn", "log", "f")
	for _, text := range []string{report, refusal, s.Log()} {
		if stoketest.Contains(t, text, "InfluxDB at http://"+db.Address); strings.Contains(text, "hush") {
			t.Errorf("the password is in %q", text)
		}
	}

	db.Launch()
	say(t, s.Platform, "/f", "after")
	s.Run("check")
	s.Stop()
	s.Launch()
	say(t, s.Platform, "/f", "restarted")
	if log := s.Run("fn", "log", "f", "--stream=stdout"); log != "before\nmeanwhile\nafter\nrestarted" {
		t.Errorf("got %q", log)
	}
}

func TestASilentStoreOfLogsHoldsUpNoRequest(t *testing.T) {
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	stoketest.Must(t, err)
	defer silent.Close()
	s := startServer(t, "--log-store=http://"+silent.Addr().String()+"/stoke", "--max-log-rate=1GiB")
	s.Create("f.js", printing)
	for range 30 { // more than waits in memory
		s.Post("/f", strings.Repeat(strings.Repeat("x", 1023)+"\n", 1024)).Expect(t, http.StatusOK, "ok")
	}
	if report, _, ok := s.Try("check"); ok || !strings.Contains(report, "InfluxDB at") {
		t.Errorf("the check says:\n%s", report)
	}
}

func TestLinesExpire(t *testing.T) {
	s := startServer(t, "--log-retention=2s")
	s.Create("f.js", printing)
	stoketest.Eventually(t, "a line is seen in time", func() bool {
		s.Post("/f", "brief").Expect(t, http.StatusOK, "ok")
		return s.Run("fn", "log", "f") != ""
	})
	stoketest.Eventually(t, "the log is empty", func() bool { return s.Run("fn", "log", "f") == "" })
}

func TestBadLogSettingsStopTheServer(t *testing.T) {
	s := startServer(t)
	for flag, want := range map[string]string{
		"--log-retention=-1h":                 "--log-retention must not be negative",
		"--log-store=http://u:hush@127.0.0.1": "--log-store: the URL must end in a database's name",
	} {
		stoketest.Contains(t, s.Fail("serve", "--data-dir="+t.TempDir(), "--listen=127.0.0.1:0", "--api-listen=127.0.0.1:0", flag), want)
	}
}
