//go:build !cluster || disposable

package test

import (
	"net/http"
	"regexp"
	"strconv"
	"testing"

	"github.com/stokefn/stoke/internal/stoketest"
)

// A footprint is what the process with the control role holds. Its heap is the bytes that the last garbage collection found in use.
type footprint struct{ goroutines, descriptors, heap int }

func footprintOf(t *testing.T, p *stoketest.Platform) footprint {
	t.Helper()
	var answer stoketest.Response
	// On a cluster, connection tracking can still send a new connection to a pod that was killed.
	stoketest.Eventually(t, "the metrics can be reached", func() bool {
		answer = scrape(t, p, p.Token)
		return answer.Err == nil
	})
	text := answer.Expect(t, http.StatusOK, "go_goroutines").Body
	value := func(name string) int {
		n, err := strconv.ParseFloat(regexp.MustCompile(`(?m)^` + name + ` (.*)`).FindStringSubmatch(text)[1], 64)
		stoketest.Must(t, err)
		return int(n)
	}
	return footprint{value("go_goroutines"), value("process_open_fds"), value("go_gc_heap_live_bytes")}
}
