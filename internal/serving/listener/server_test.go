package listener_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"testing"
	"time"

	"github.com/stokefn/stoke/internal/stoketest"
)

func TestAConnectionMovesToNetHTTPWithoutLosingAByte(t *testing.T) {
	withAndWithoutTLS(t, func(t *testing.T, hasTLS bool) {
		const post = "POST / HTTP/1.1\r\nHost: h\r\nContent-Length: 3\r\n\r\nabc"
		client := startServer(t, 10, hasTLS).send(ordinaryRequest + post + chunkedRequest + post)
		for _, want := range []struct {
			isFast bool
			length int
		}{{true, 0}, {true, 3}, {false, 2}, {false, 3}} {
			body := fmt.Sprintf(`HTTP/1.1 fast=%v tls=%v body=%d hosts=["h"]`, want.isFast, hasTLS, want.length)
			stoketest.Equal(t, "an answer", client.answer(), answer{status: http.StatusOK, body: body})
		}
	})
}

func TestAPanicEndsOnlyItsOwnConnection(t *testing.T) {
	s := startServer(t, 10, false)
	stoketest.Equal(t, "the status after a panic", s.status("GET /panic HTTP/1.1\r\nHost: h\r\n\r\n"), 0)
	stoketest.Equal(t, "the status of the next request", s.status(ordinaryRequest), http.StatusOK)
}

func TestPlainHTTPOnATLSPortIsToldSo(t *testing.T) {
	s := startServer(t, 10, true)
	resp, err := http.Get("http://" + s.Listener.Addr().String())
	stoketest.Must(t, err)
	defer resp.Body.Close()
	body, _ := io.ReadAll(resp.Body)
	stoketest.Contains(t, resp.Status+string(body), "400", "https://")
}

// drainInBackground starts a drain, and returns once responses say that their connection will close.
func (s *testServer) drainInBackground(ctx context.Context, idleGrace time.Duration) (done chan struct{}) {
	s.DisableKeepAlive()
	done = make(chan struct{})
	go func() {
		defer close(done)
		s.Drain(ctx, idleGrace)
	}()
	return done
}

func TestADrainTellsBusyClientsToReconnect(t *testing.T) {
	s := startServer(t, 10, false)
	var clients []http1Client
	const upgradeOffer = headStart + "Upgrade: h2c\r\nConnection: Upgrade\r\n\r\n"
	for _, first := range []string{ordinaryRequest, chunkedRequest} {
		client := s.send(first)
		stoketest.Equal(t, "whether the first response closes", client.answer().closes, false)
		clients = append(clients, client)
	}
	drained := s.drainInBackground(t.Context(), time.Hour)
	for _, client := range append(clients, s.send(""), s.send(upgradeOffer)) {
		last := client.send(ordinaryRequest).answer()
		stoketest.Equal(t, "the status, and whether the response closes", fmt.Sprint(last.status, last.closes), "200 true")
	}
	<-drained
}

func TestADrainClosesIdleConnectionsAndWaitsForRequests(t *testing.T) {
	s := startServer(t, 10, false)
	idle := s.send(ordinaryRequest)
	idle.answer()
	busy := s.send(holdRequest)
	<-s.held
	s.StopAccepting()
	drained := s.drainInBackground(t.Context(), 0)
	stoketest.Equal(t, "what the idle client reads", idle.answer(), answer{})
	select {
	case <-drained:
		t.Fatal("the drain did not wait for the request")
	default:
	}
	close(s.release)
	last := busy.answer()
	stoketest.Equal(t, "the status, and whether the response closes", fmt.Sprint(last.status, last.closes), "200 true")
	<-drained
}

func TestADrainClosesWhatIsLeftWhenItsContextEnds(t *testing.T) {
	s := startServer(t, 10, false)
	busy := s.send(holdRequest)
	<-s.held
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	s.Drain(ctx, time.Hour)
	stoketest.Equal(t, "the status of the request", busy.answer().status, 0)
}
