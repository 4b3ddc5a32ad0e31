//go:build unix

package bench

import (
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stokefn/stoke/internal/stoketest"
)

// BenchmarkReload reloads a server under load, and measures the longest time that a request took. No request may fail.
// The baseline stops and starts the same server without load, and waits for the function's first response.
func BenchmarkReload(b *testing.B) {
	const rounds = 5
	stoketest.Need(b, node.needs...)
	stoke := stoketest.Start(b)
	stoke.Deploy("hello", stoketest.File(b, "hello.js", node.hello("hello")))
	var longest []float64
	var restarts []time.Duration
	for range rounds {
		stoke.Get("/hello").Expect(b, http.StatusOK, "hello")
		startsBefore := strings.Count(stoke.Log(), "msg=serving")
		time.AfterFunc(time.Second, func() { stoke.Signal(syscall.SIGHUP) })
		longest = append(longest, load{url: stoke.Router + "/hello", duration: 4 * time.Second}.run(b).longest)
		stoketest.Equal(b, "the number of reloads", strings.Count(stoke.Log(), "msg=serving")-startsBefore, 1)

		restarts = append(restarts, timeAfterPause(b, func() error {
			stoke.Stop()
			stoke.Launch()
			return fetch(noKeepAliveClient, stoke.Router+"/hello", "hello")
		}))
	}
	reportMetrics(b, median(longest), "longest-ms", percentileMS(restarts, 50), "restart-ms", median(longest)/percentileMS(restarts, 50), "longest/restart")
}
