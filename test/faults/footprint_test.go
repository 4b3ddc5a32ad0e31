//go:build !cluster || disposable

package faults

import (
	"net/http"
	"regexp"
	"strconv"
	"testing"

	"github.com/stokefn/stoke/internal/stoketest"
	"github.com/stokefn/stoke/test/harness"
)

// A footprint is the resource use of the process that has the control role.
// heap is the number of bytes that were live at the last garbage collection.
type footprint struct{ goroutines, descriptors, heap int }

func measureFootprint(t *testing.T, p *stoketest.Platform) footprint {
	t.Helper()
	var answer stoketest.Response
	// On a cluster, connection tracking can still send a new connection to a pod that was killed.
	stoketest.Eventually(t, "the metrics can be reached", func() bool {
		answer = harness.ScrapeMetrics(t, p, p.Token)
		return answer.Err == nil
	})
	text := answer.Expect(t, http.StatusOK, "go_goroutines").Body
	value := func(name string) int {
		n, err := strconv.ParseFloat(regexp.MustCompile(`(?m)^` + name + ` (.*)`).FindStringSubmatch(text)[1], 64)
		stoketest.Must(t, err)
		return int(n)
	}
	return footprint{
		goroutines:  value("go_goroutines"),
		descriptors: value("process_open_fds"),
		heap:        value("go_gc_heap_live_bytes"),
	}
}
