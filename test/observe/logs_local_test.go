//go:build !cluster

package observe

import (
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/stokefn/stoke/internal/observe/logs/influx/influxtest"
	"github.com/stokefn/stoke/internal/stoketest"
	"github.com/stokefn/stoke/test/harness"
)

func TestLogsInInfluxDBAreFiltered(t *testing.T) {
	t.Parallel()
	stoketest.Need(t, stoketest.Node)
	db := influxtest.Start(t, "127.0.0.1")
	checkLogFilters(t, stoketest.Setup{
		Flags: []string{"--log-store=http://" + db.Address + "/stoke"},
		Env:   []string{"STOKE_LOG_STORE_USERNAME=" + influxtest.Username, "STOKE_LOG_STORE_PASSWORD=" + influxtest.Password},
	}.Start(t).Platform)
}

func TestAnOutageOfInfluxDBIsShownAndLosesNoLine(t *testing.T) {
	t.Parallel()
	stoketest.Need(t, stoketest.Node)
	db := influxtest.Start(t, "127.0.0.1")
	stoke := stoketest.Start(t, "--log-store="+db.URL("stoke"))
	stoke.Create("f.js", harness.Printer)
	printAndAwait(t, stoke.Platform, "/f", "before")

	db.Kill()
	stoke.Post("/f", "meanwhile").Expect(t, http.StatusOK, "ok")
	var report string
	stoketest.Eventually(t, "the check fails", func() bool {
		stdout, _, ok := stoke.Try("check")
		report = stdout
		return !ok && strings.Contains(report, "1 lines wait")
	})
	refusal := stoke.Fail("fn", "log", "f")
	for _, text := range []string{report, refusal, stoke.Log()} {
		stoketest.Contains(t, text, "InfluxDB at http://"+db.Address)
		if strings.Contains(text, "hush") {
			t.Errorf("the password is in %q", text)
		}
	}

	db.Launch()
	printAndAwait(t, stoke.Platform, "/f", "after")
	stoke.Run("check")
	stoke.Stop()
	stoke.Launch()
	printAndAwait(t, stoke.Platform, "/f", "restarted")
	if log := stoke.Run("fn", "log", "f", "--stream=stdout"); log != "before\nmeanwhile\nafter\nrestarted" {
		t.Errorf("got %q", log)
	}
}

func TestAnUnresponsiveLogStoreBlocksNoRequest(t *testing.T) {
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	stoketest.Must(t, err)
	defer silent.Close()
	stoke := harness.StartServer(t, "--log-store=http://"+silent.Addr().String()+"/stoke", "--max-log-rate=1GiB")
	stoke.Create("f.js", harness.Printer)
	for range 30 { // 30 MiB, which is more than the server buffers in memory
		stoke.Post("/f", strings.Repeat(strings.Repeat("x", 1023)+"\n", 1024)).Expect(t, http.StatusOK, "ok")
	}
	if report, _, ok := stoke.Try("check"); ok || !strings.Contains(report, "InfluxDB at") {
		t.Errorf("the check says:\n%s", report)
	}
}

func TestLogLinesExpire(t *testing.T) {
	stoke := harness.StartServer(t, "--log-retention=2s")
	stoke.Create("f.js", harness.Printer)
	stoketest.Eventually(t, "a line is seen in time", func() bool {
		stoke.Post("/f", "brief").Expect(t, http.StatusOK, "ok")
		return stoke.Run("fn", "log", "f") != ""
	})
	stoketest.Eventually(t, "the log is empty", func() bool { return stoke.Run("fn", "log", "f") == "" })
}

func TestBadLogSettingsStopTheServer(t *testing.T) {
	stoke := harness.StartServer(t)
	for flag, want := range map[string]string{
		"--log-retention=-1h":                 "--log-retention must not be negative",
		"--log-store=http://u:hush@127.0.0.1": "--log-store: the URL must end in a database's name",
	} {
		stoketest.Contains(t, stoke.Fail("serve", "--data-dir="+t.TempDir(), "--listen=127.0.0.1:0", "--api-listen=127.0.0.1:0", flag), want)
	}
}
