//go:build !cluster

package test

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
)

func TestAtTenTimesItsCapacityAFunctionShedsLoadAndOthersAreServed(t *testing.T) {
	const slots, waiting, refusals = 2, 30, 3000
	const callers = 10 * (slots + waiting)
	s := startServer(t, fmt.Sprint("--max-waiting=", waiting))
	s.Create("busy.js", probe, fmt.Sprint("--concurrency=", slots), "--fntimeout=600", "--specializationtimeout=600")
	s.HTTP.Timeout = 10 * time.Minute
	s.Create("other.js", probe)
	g := s.NewGate(t)
	held := g.Hold("/busy", slots)

	// Callers try again until they have a place, or are told to stop.
	var refused atomic.Int64
	var enough atomic.Bool
	body := strings.Repeat("x", 30<<10)
	last := stoketest.InParallel(callers-slots, func(int) (answer stoketest.Response) {
		for {
			answer = s.Post("/busy", body)
			if answer.Status != http.StatusTooManyRequests || answer.Header.Get("Retry-After") == "" || enough.Load() {
				return answer
			}
			refused.Add(1)
		}
	})
	footprintAfter := func(n int64) footprint {
		stoketest.Eventually(t, "more have been refused", func() bool { return refused.Load() >= n })
		instanceOf(t, s.Get("/other"))
		return footprintOf(t, s.Platform)
	}
	early, late := footprintAfter(refusals), footprintAfter(4*refusals)
	// What was refused in between was 260 MiB.
	if late.heap > early.heap+64<<20 || late.goroutines > 3*callers {
		t.Errorf("the server went from %+v to %+v", early, late)
	}

	enough.Store(true)
	g.Open()
	served := 0
	for _, answer := range append(held(), last()...) {
		if answer.Status != http.StatusTooManyRequests {
			instanceOf(t, answer)
			served++
		}
	}
	if served < slots+waiting {
		t.Errorf("only %d were served", served)
	}
	instanceOf(t, s.Get("/busy"))
	stoketest.Equal(t, "the number of instances", len(s.Instances("busy")), slots)
}

func TestStalledClientsAreCutOffAndTheirSlotsComeBack(t *testing.T) {
	s := startServer(t)
	s.Create("f.js", `module.exports = async ({ request }) => request.query.big ? Buffer.alloc(32 << 20) : 'small';`, "--concurrency=1", "--fntimeout=2")
	s.Get("/f").Expect(t, http.StatusOK, "small")
	send := func(text string) net.Conn {
		conn, err := net.Dial("tcp", strings.TrimPrefix(s.Router, "http://"))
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

	headless := send("GET /f HTTP/1.1\r\nHost: a")
	for _, length := range []int{100, 1 << 20} { // one is read before it takes the only slot, and one after
		stalled := send(fmt.Sprintf("POST /f HTTP/1.1\r\nHost: a\r\nContent-Type: text/plain\r\nContent-Length: %d\r\n\r\nsome", length))
		s.Get("/f").Expect(t, http.StatusOK, "small")
		resp := answerOn(stalled)
		text, _ := io.ReadAll(resp.Body)
		stoketest.Response{Status: resp.StatusCode, Body: string(text), Err: resp.Body.Close()}.Expect(t, http.StatusGatewayTimeout, "body stopped arriving")
	}

	unread := answerOn(send("GET /f?big=1 HTTP/1.1\r\nHost: a\r\n\r\n"))
	defer unread.Body.Close()
	s.Get("/f").Expect(t, http.StatusOK, "small")
	if _, err := io.ReadAll(headless); err != nil { // it ends when the server hangs up, long after the function's timeout
		t.Error(err)
	}
	if _, err := io.Copy(io.Discard, unread.Body); err == nil {
		t.Error("a response that was cut off passed for whole")
	}
}
