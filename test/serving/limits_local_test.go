//go:build !cluster

package serving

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
	"github.com/stokefn/stoke/test/harness"
)

func TestExceedingALimitGivesAnErrorThatNamesItsFlag(t *testing.T) {
	stoke := harness.StartServer(t, "--max-request-body=1MiB", "--max-archive-size=300KiB", "--max-unpacked-size=2MiB",
		"--max-archive-files=3", "--max-resource-size=20KiB", "--max-log-line=100", "--max-waiting=2")
	stoke.Create("f.js", harness.Probe, "--concurrency=1")

	t.Run("request body", func(t *testing.T) {
		const octets = "Content-Type: application/octet-stream"
		instance := harness.InstanceOf(t, stoke.Post("/f", strings.Repeat("x", 1<<20), octets))
		over := strings.Repeat("x", 1<<20+1)
		stoke.Post("/f", over, octets, "Expect: 100-continue").Expect(t, http.StatusRequestEntityTooLarge, "request body, 1MiB (the server's --max-request-body)")
		ofUnknownLength := io.MultiReader(strings.NewReader(over))
		stoke.Do(stoke.Request(http.MethodPost, "/f", ofUnknownLength, octets)).Expect(t, http.StatusRequestEntityTooLarge, "--max-request-body")
		if harness.InstanceOf(t, stoke.Get("/f")) != instance {
			t.Error("a refused request caused the instance to be replaced")
		}
	})

	t.Run("the end of a request body that was refused", func(t *testing.T) {
		conn, err := net.Dial("tcp", strings.TrimPrefix(stoke.Router, "http://"))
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

		// The server keeps reading up to 256 KiB of a refused body, because many clients report a failed write and never read the response.
		for range 10 {
			harness.InstanceOf(t, stoke.Get("/f")) // this request leaves time for a TCP reset to arrive, if the server sent one
			send("1\r\nx\r\n")
		}
		send("0\r\n\r\n")
	})

	t.Run("archive", func(t *testing.T) {
		noise := make([]byte, 301<<10)
		rand.Read(noise)
		before := stoke.Run("archive", "list", "-o", "json")
		stoketest.Contains(t, stoke.Fail("archive", "upload", stoketest.File(t, "big", string(noise))), "archive size, 300KiB", "--max-archive-size")
		if _, err := stoke.Client.UploadArchive(t.Context(), "default", bytes.NewReader(noise), -1); !apierrors.IsRequestEntityTooLargeError(err) {
			t.Errorf("an upload of unknown size gave %v", err)
		}
		if after := stoke.Run("archive", "list", "-o", "json"); after != before {
			t.Errorf("something was left behind: %s", after)
		}
	})

	t.Run("unpacked archive", func(t *testing.T) {
		bomb := stoketest.Dir(t, map[string]string{"index.js": harness.Probe, "zeros": strings.Repeat("0", 2<<20)})
		stoketest.Contains(t, stoke.Fail("deploy", bomb, "--name=bomb"), "unpacked archive size, 2MiB", "--max-unpacked-size")
		many := stoketest.Dir(t, map[string]string{"index.js": harness.Probe, "a": "", "b": "", "c": ""})
		stoketest.Contains(t, stoke.Fail("deploy", many, "--name=many"), "files per archive, 3", "--max-archive-files")
	})

	t.Run("resource", func(t *testing.T) {
		stoketest.Contains(t, stoke.Fail("fn", "update", "f", "-e", "BIG="+strings.Repeat("x", 20<<10)), "resource size, 20KiB", "--max-resource-size")
	})

	t.Run("log line", func(t *testing.T) {
		harness.InstanceOf(t, stoke.Get("/f?log="+strings.Repeat("y", 101)))
		stoke.AwaitOutput(strings.Repeat("y", 100)+" [cut: over the limit on log line length", "fn", "log", "f")
	})

	t.Run("waiting requests", func(t *testing.T) {
		gate := stoke.NewGate(t)
		held := gate.Hold("/f", 1)
		answers := make(chan stoketest.Response, 3)
		for range cap(answers) {
			go func() { answers <- stoke.Get("/f") }()
		}
		(<-answers).Expect(t, http.StatusTooManyRequests, "waiting requests per function, 2 (the server's --max-waiting)")
		gate.Open()
		harness.CountDistinct(t, append(held(), <-answers, <-answers))
	})
}

func TestKeepAliveIsASetting(t *testing.T) {
	t.Parallel()
	for setting, connections := range map[string]int{"1m": 1, "0": 3} {
		t.Run(setting, func(t *testing.T) {
			stoke := harness.StartServer(t, "--keep-alive", setting)
			stoke.Create("f.js", rawStreams, "--concurrency=1")
			if n := harness.CountDistinct(t, stoketest.InParallel(3, func(int) stoketest.Response { return stoke.Get("/f/port") })()); n != connections {
				t.Errorf("3 requests used %d connections", n)
			}
		})
	}
}
