package influx_test

import (
	"crypto/rand"
	"strings"
	"testing"

	"github.com/stokefn/stoke/internal/observe/logs"
	"github.com/stokefn/stoke/internal/observe/logs/influx"
	"github.com/stokefn/stoke/internal/observe/logs/influx/influxtest"
	"github.com/stokefn/stoke/internal/observe/logs/logstest"
	"github.com/stokefn/stoke/internal/stoketest"
)

func TestInfluxDBMeetsTheContract(t *testing.T) {
	server := influxtest.Start(t, "127.0.0.1")
	logstest.Run(t, func(*testing.T) logstest.Opener {
		url := server.URL("logs-" + rand.Text())
		return func(maxBytes int64) (logs.Store, error) { return influx.Open(influx.Config{URL: url}, maxBytes) }
	})
}

func TestAWrongPasswordIsNamedAndNotShown(t *testing.T) {
	s, err := influx.Open(influx.Config{URL: influxtest.Start(t, "127.0.0.1").URL("logs"), Password: "hush-wrong"}, 1<<20)
	stoketest.Must(t, err)
	defer s.Close()
	err = s.Append(t.Context(), []logs.Record{{Function: "f"}})
	if err == nil || !strings.Contains(err.Error(), "--log-store-password") || strings.Contains(err.Error(), "hush") {
		t.Errorf("got %v", err)
	}
}

func TestABadURLIsRefusedAndNotShown(t *testing.T) {
	for _, url := range []string{
		"u:hush@127.0.0.1/db", "ftp://u:hush@127.0.0.1/db", "http://u:hush@127.0.0.1", "http://u:hush%@127.0.0.1/db", "http://u:hush/x@127.0.0.1/db",
		"http://u:1/hush@127.0.0.1/db", "http://127.0.0.1/db?p=hush", `http://u:hush@127.0.0.1/a"b`,
	} {
		if _, err := influx.Open(influx.Config{URL: url}, 1); err == nil || strings.Contains(err.Error(), "hush") {
			t.Errorf("%s: got %v", url, err)
		}
	}
}
