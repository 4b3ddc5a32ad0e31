//go:build !cluster

package faults

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stokefn/stoke/internal/stoketest"
	"github.com/stokefn/stoke/test/harness"
)

func TestAtTenTimesItsCapacityAFunctionShedsLoadAndOthersAreServed(t *testing.T) {
	const slots, waiting, refusals = 2, 30, 3000
	const callers = 10 * (slots + waiting)
	stoke := harness.StartServer(t, fmt.Sprint("--max-waiting=", waiting))
	stoke.Create("busy.js", harness.Probe, fmt.Sprint("--concurrency=", slots), "--fntimeout=600", "--specializationtimeout=600")
	stoke.HTTP.Timeout = 10 * time.Minute
	stoke.Create("other.js", harness.Probe)
	gate := stoke.NewGate(t)
	held := gate.Hold("/busy", slots)

	// Each caller retries after a 429 until its request is admitted, or until enough is set.
	var refused atomic.Int64
	var enough atomic.Bool
	body := strings.Repeat("x", 30<<10)
	last := stoketest.InParallel(callers-slots, func(int) (answer stoketest.Response) {
		for {
			answer = stoke.Post("/busy", body)
			if answer.Status != http.StatusTooManyRequests || answer.Header.Get("Retry-After") == "" || enough.Load() {
				return answer
			}
			refused.Add(1)
		}
	})
	footprintAfter := func(n int64) footprint {
		stoketest.Eventually(t, "more have been refused", func() bool { return refused.Load() >= n })
		harness.InstanceOf(t, stoke.Get("/other"))
		return measureFootprint(t, stoke.Platform)
	}
	early := footprintAfter(refusals)
	late := footprintAfter(4 * refusals)
	// The bodies that were refused between the two measurements total 260 MiB, so the heap would show it if the server kept them.
	if late.heap > early.heap+64<<20 || late.goroutines > 3*callers {
		t.Errorf("the server went from %+v to %+v", early, late)
	}

	enough.Store(true)
	gate.Open()
	served := 0
	for _, answer := range append(held(), last()...) {
		if answer.Status != http.StatusTooManyRequests {
			harness.InstanceOf(t, answer)
			served++
		}
	}
	if served < slots+waiting {
		t.Errorf("only %d were served", served)
	}
	harness.InstanceOf(t, stoke.Get("/busy"))
	stoketest.Equal(t, "the number of instances", len(stoke.Instances("busy")), slots)
}

func TestStalledClientsAreDisconnectedAndTheirSlotsAreFreed(t *testing.T) {
	stoke := harness.StartServer(t)
	stoke.Create("f.js", `module.exports = async ({ request }) => request.query.big ? Buffer.alloc(32 << 20) : 'small';`, "--concurrency=1", "--fntimeout=2")
	stoke.Get("/f").Expect(t, http.StatusOK, "small")
	send := func(text string) net.Conn {
		conn, err := net.Dial("tcp", strings.TrimPrefix(stoke.Router, "http://"))
		stoketest.Must(t, err)
		t.Cleanup(func() { _ = conn.Close() })
		stoketest.Must(t, conn.SetDeadline(time.Now().Add(2*time.Minute)))
		_, err = io.WriteString(conn, text)
		stoketest.Must(t, err)
		return conn
	}
	answerOn := func(conn net.Conn) *http.Response {
		resp, err := http.ReadResponse(bufio.NewReader(conn), nil)
		stoketest.Must(t, err)
		return resp
	}

	unfinishedHeader := send("GET /f HTTP/1.1\r\nHost: a")
	// The router reads a small body before it takes the function's only slot, and a large body afterwards.
	for _, length := range []int{100, 1 << 20} {
		stalled := send(fmt.Sprintf("POST /f HTTP/1.1\r\nHost: a\r\nContent-Type: text/plain\r\nContent-Length: %d\r\n\r\nsome", length))
		stoke.Get("/f").Expect(t, http.StatusOK, "small")
		resp := answerOn(stalled)
		text, _ := io.ReadAll(resp.Body)
		stoketest.Response{Status: resp.StatusCode, Body: string(text), Err: resp.Body.Close()}.Expect(t, http.StatusGatewayTimeout, "body stopped arriving")
	}

	unread := answerOn(send("GET /f?big=1 HTTP/1.1\r\nHost: a\r\n\r\n"))
	defer unread.Body.Close()
	stoke.Get("/f").Expect(t, http.StatusOK, "small")
	if _, err := io.ReadAll(unfinishedHeader); err != nil { // this read ends when the server closes the connection, long after the function's timeout
		t.Error(err)
	}
	if _, err := io.Copy(io.Discard, unread.Body); err == nil {
		t.Error("a truncated response looked complete")
	}
}
