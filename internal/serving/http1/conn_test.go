package http1_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stokefn/stoke/internal/serving/http1"
	"github.com/stokefn/stoke/internal/stoketest"
)

// serve serves a handler on a connection until the connection cannot be reused, and then closes the connection.
func serve(transport net.Conn, handler http.HandlerFunc) {
	defer transport.Close()
	conn := http1.NewConn(context.Background(), transport, nil)
	for canReuse := true; canReuse; {
		_ = transport.SetReadDeadline(time.Now().Add(time.Minute))
		canReuse, _ = conn.ServeNext(handler)
	}
}

// connect returns the client's end of a connection to a handler, and sends it a text.
func connect(t *testing.T, handler http.HandlerFunc, text string) net.Conn {
	client, server := net.Pipe()
	t.Cleanup(func() { _ = client.Close() })
	go serve(server, handler)
	go func() { _, _ = io.WriteString(client, text) }()
	return client
}

// describeResponses reads the responses to two requests with a method, and returns all that a client could see of them apart from dates.
func describeResponses(conn net.Conn, method string) string {
	reader := bufio.NewReader(conn)
	var description strings.Builder
	for range 2 {
		resp, err := http.ReadResponse(reader, &http.Request{Method: method})
		if err != nil {
			return description.String() + "closed"
		}
		body, err := io.ReadAll(resp.Body)
		_ = resp.Body.Close()
		dates := len(resp.Header["Date"])
		delete(resp.Header, "Date")
		fmt.Fprintln(&description, resp.StatusCode, dates, resp.Header, resp.TransferEncoding, resp.Close, len(body), err, resp.Trailer)
	}
	return description.String()
}

func TestResponsesAreThoseOfNetHTTP(t *testing.T) {
	type step func(http.ResponseWriter)
	set := func(name, value string) step { return func(w http.ResponseWriter) { w.Header().Add(name, value) } }
	status := func(code int) step { return func(w http.ResponseWriter) { w.WriteHeader(code) } }
	write := func(size int) step { return func(w http.ResponseWriter) { _, _ = w.Write(make([]byte, size)) } }
	flush := func(w http.ResponseWriter) { _ = http.NewResponseController(w).Flush() }

	for name, steps := range map[string][]step{
		"nothing":           {},
		"a short body":      {status(http.StatusNotFound), write(3), write(0), write(4)},
		"a long body":       {write(1000), write(100_000)},
		"a known length":    {set("Content-Length", "5000"), write(5000)},
		"too short":         {set("Content-Length", "5"), write(4)},
		"too long":          {set("Content-Length", "5"), write(5), write(1)},
		"flushed":           {flush, write(0), write(3), flush},
		"trailers":          {write(3), flush, set(http.TrailerPrefix+"Sum", "1")},
		"no content":        {set("Content-Length", "5"), status(http.StatusNoContent), write(5)},
		"not modified":      {set("Content-Length", "5"), status(http.StatusNotModified), flush},
		"an unknown status": {status(599)},
		"closing":           {set("Connection", "close"), write(3)},
		"repeated fields":   {set("Set-Cookie", "a"), set("Set-Cookie", "b"), set("Date", "today")},
		"a late field":      {write(1), set("Late", "x")},
	} {
		handler := func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "text/plain")
			for _, do := range steps {
				do(w)
			}
		}
		standard := httptest.NewServer(http.HandlerFunc(handler))
		for _, request := range []struct{ method, rest string }{
			{http.MethodGet, "\r\n"},
			{http.MethodHead, "\r\n"},
			{http.MethodGet, "Connection: close\r\n\r\n"},
			{http.MethodPost, "Content-Length: 6\r\n\r\nunread"},
			{http.MethodPost, "Content-Length: 6\r\n\r\nunread\r\n"},
		} {
			text := strings.Repeat(request.method+" / HTTP/1.1\r\nHost: h\r\n"+request.rest, 2)
			conn, err := net.Dial("tcp", standard.Listener.Addr().String())
			stoketest.Must(t, err)
			_, err = io.WriteString(conn, text)
			stoketest.Must(t, err)
			want := describeResponses(conn, request.method)
			_ = conn.Close()
			stoketest.Equal(t, fmt.Sprintf("%s for %q", name, request), describeResponses(connect(t, handler, text), request.method), want)
		}
		standard.Close()
	}
}

func TestAHeaderValueCannotAddALine(t *testing.T) {
	handler := func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("A", "b\r\nForged: c") }
	if got := describeResponses(connect(t, handler, "GET / HTTP/1.1\r\nHost: h\r\nConnection: close\r\n\r\n"), http.MethodGet); strings.Contains(got, "Forged") {
		t.Errorf("the response is %s", got)
	}
}

func TestAHangUpCancelsTheContextOnceTheBodyHasBeenRead(t *testing.T) {
	for _, rest := range []string{"\r\n", "Content-Length: 3\r\n\r\nabc"} {
		synctest.Test(t, func(t *testing.T) {
			result := make(chan string, 1)
			client := connect(t, func(_ http.ResponseWriter, r *http.Request) {
				ctx, cancel := context.WithTimeout(r.Context(), time.Hour)
				defer cancel()
				time.Sleep(time.Second)
				body, _ := io.ReadAll(r.Body)
				<-ctx.Done()
				result <- fmt.Sprint(ctx.Err(), " ", strings.HasSuffix(rest, "\n"+string(body)))
			}, "POST / HTTP/1.1\r\nHost: h\r\n"+rest)
			time.Sleep(10 * time.Minute) // this is past the read deadline of the connection's owner
			stoketest.Equal(t, "the number of results before the hang-up", len(result), 0)
			_ = client.Close()
			stoketest.Equal(t, "the error, and whether the body was whole", <-result, "context canceled true")
		})
	}
}

func TestWatchingForAHangUpLosesNoRequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const request = "GET / HTTP/1.1\r\nHost: h\r\n\r\n"
		client := connect(t, func(w http.ResponseWriter, r *http.Request) {
			select {
			case <-r.Context().Done():
				w.WriteHeader(http.StatusGone)
			case <-time.After(time.Second):
			}
		}, request)
		time.Sleep(time.Second / 2)
		_, err := io.WriteString(client, request) // only the watch can be reading now
		stoketest.Must(t, err)
		stoketest.Equal(t, "the number of good responses", strings.Count(describeResponses(client, http.MethodGet), "200 1"), 2)

		go func() { _, _ = io.WriteString(client, request+request) }()
		stoketest.Equal(t, "the number of good responses after an interrupted watch", strings.Count(describeResponses(client, http.MethodGet), "200 1"), 2)
	})
}
