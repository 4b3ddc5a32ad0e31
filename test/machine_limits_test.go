//go:build !cluster

package test

import (
	"bufio"
	"bytes"
	"crypto/rand"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/stokefn/stoke/internal/stoketest"
)

func TestEachLimitIsRefusedByName(t *testing.T) {
	s := startServer(t, "--max-request-body=1MiB", "--max-archive-size=300KiB", "--max-unpacked-size=2MiB",
		"--max-archive-files=3", "--max-resource-size=20KiB", "--max-log-line=100", "--max-waiting=2")
	s.Create("f.js", probe, "--concurrency=1")

	t.Run("request body", func(t *testing.T) {
		const octets = "Content-Type: application/octet-stream"
		instance := instanceOf(t, s.Post("/f", strings.Repeat("x", 1<<20), octets))
		over := strings.Repeat("x", 1<<20+1)
		s.Post("/f", over, octets, "Expect: 100-continue").Expect(t, http.StatusRequestEntityTooLarge, "request body, 1MiB (the server's --max-request-body)")
		ofUnknownLength := io.MultiReader(strings.NewReader(over))
		s.Do(s.Request(http.MethodPost, "/f", ofUnknownLength, octets)).Expect(t, http.StatusRequestEntityTooLarge, "--max-request-body")
		if instanceOf(t, s.Get("/f")) != instance {
			t.Error("a caller's mistake cost the function its instance")
		}
	})

	t.Run("the end of a request body that was refused", func(t *testing.T) {
		conn, err := net.Dial("tcp", strings.TrimPrefix(s.Router, "http://"))
		stoketest.Must(t, err)
		defer conn.Close()
		send := func(text string) {
			t.Helper()
			_, err := io.WriteString(conn, text)
			stoketest.Must(t, err)
		}
		send("POST /f HTTP/1.1\r\nHost: a\r\nContent-Type: application/octet-stream\r\nTransfer-Encoding: chunked\r\n\r\n")
		send(fmt.Sprintf("%x\r\n%s\r\n", 1<<20+1, strings.Repeat("x", 1<<20+1)))
		resp, err := http.ReadResponse(bufio.NewReader(conn), nil)
		stoketest.Must(t, err)
		defer resp.Body.Close()
		stoketest.Equal(t, "the status", resp.StatusCode, http.StatusRequestEntityTooLarge)

		// Many clients report a failed write and never look at the response, so the server reads on, for up to 256 KiB.
		for range 10 {
			instanceOf(t, s.Get("/f")) // this gives a reset time to arrive
			send("1\r\nx\r\n")
		}
		send("0\r\n\r\n")
	})

	t.Run("archive", func(t *testing.T) {
		noise := make([]byte, 301<<10)
		rand.Read(noise)
		before := s.Run("archive", "list", "-o", "json")
		stoketest.Contains(t, s.Fail("archive", "upload", stoketest.File(t, "big", string(noise))), "archive size, 300KiB", "--max-archive-size")
		if _, err := s.Client.UploadArchive(t.Context(), "default", bytes.NewReader(noise), -1); !apierrors.IsRequestEntityTooLargeError(err) {
			t.Errorf("an upload of unknown size gave %v", err)
		}
		if after := s.Run("archive", "list", "-o", "json"); after != before {
			t.Errorf("something was left behind: %s", after)
		}
	})

	t.Run("unpacked archive", func(t *testing.T) {
		bomb := stoketest.Dir(t, map[string]string{"index.js": probe, "zeros": strings.Repeat("0", 2<<20)})
		stoketest.Contains(t, s.Fail("deploy", bomb, "--name=bomb"), "unpacked archive size, 2MiB", "--max-unpacked-size")
		many := stoketest.Dir(t, map[string]string{"index.js": probe, "a": "", "b": "", "c": ""})
		stoketest.Contains(t, s.Fail("deploy", many, "--name=many"), "files per archive, 3", "--max-archive-files")
	})

	t.Run("resource", func(t *testing.T) {
		stoketest.Contains(t, s.Fail("fn", "update", "f", "-e", "BIG="+strings.Repeat("x", 20<<10)), "resource size, 20KiB", "--max-resource-size")
	})

	t.Run("log line", func(t *testing.T) {
		instanceOf(t, s.Get("/f?log="+strings.Repeat("y", 101)))
		s.AwaitOutput(strings.Repeat("y", 100)+" [cut: over the limit on log line length", "fn", "log", "f")
	})

	t.Run("waiting requests", func(t *testing.T) {
		g := s.NewGate(t)
		held := g.Hold("/f", 1)
		answers := make(chan stoketest.Response, 3)
		for range cap(answers) {
			go func() { answers <- s.Get("/f") }()
		}
		(<-answers).Expect(t, http.StatusTooManyRequests, "waiting requests per function, 2 (the server's --max-waiting)")
		g.Open()
		distinct(t, append(held(), <-answers, <-answers))
	})
}

func TestKeepAliveIsASetting(t *testing.T) {
	t.Parallel()
	for setting, connections := range map[string]int{"1m": 1, "0": 3} {
		t.Run(setting, func(t *testing.T) {
			s := startServer(t, "--keep-alive", setting)
			s.Create("f.js", raw, "--concurrency=1")
			if n := distinct(t, stoketest.InParallel(3, func(int) stoketest.Response { return s.Get("/f/port") })()); n != connections {
				t.Errorf("3 requests used %d connections", n)
			}
		})
	}
}
