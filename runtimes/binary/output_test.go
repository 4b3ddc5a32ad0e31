//go:build unix

package binary

import (
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"
)

func TestAFailureIsA500UntilOutputHasBeenSent(t *testing.T) {
	for wait, want := range map[time.Duration]string{maxBufferTime - 1: "Internal Server Error\n", maxBufferTime + 1: "half"} {
		synctest.Test(t, func(t *testing.T) {
			w := httptest.NewRecorder()
			defer func() {
				aborted := recover() == http.ErrAbortHandler //nolint:errorlint // net/http compares this error with == too
				if w.Body.String() != want || aborted != (want == "half") {
					t.Errorf("after %v got %q, aborted: %v", wait, w.Body, aborted)
				}
			}()
			out := &output{w: w}
			_, _ = io.WriteString(out, "half")
			time.Sleep(wait)
			out.markProgramEnded()
			out.finish(false)
		})
	}
}
