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
	for wait, want := range map[time.Duration]string{heldTime - 1: "Internal Server Error\n", heldTime + 1: "half"} {
		synctest.Test(t, func(t *testing.T) {
			w := httptest.NewRecorder()
			defer func() {
				broken := recover() == http.ErrAbortHandler //nolint:errorlint // as net/http compares it
				if w.Body.String() != want || broken != (want == "half") {
					t.Errorf("after %v got %q, broken off: %v", wait, w.Body, broken)
				}
			}()
			out := &output{w: w}
			_, _ = io.WriteString(out, "half")
			time.Sleep(wait)
			out.hold()
			out.finish(false)
		})
	}
}
