//go:build !cluster

package serving

import (
	"testing"

	"github.com/stokefn/stoke/internal/stoketest"
	"github.com/stokefn/stoke/test/harness"
)

func TestARateLimitCountsTheClientsBehindATrustedProxy(t *testing.T) {
	stoke := harness.StartServer(t, "--trusted-proxies=127.0.0.1")
	stoke.Deploy("f", stoketest.File(t, "f.js", harness.Answering("ok")), "--rate-limit=2/h")
	for _, c := range []struct {
		forwardedFor string
		want         int
	}{
		{"192.0.2.1", 2},
		{"192.0.2.2", 2},
		{"198.51.100.9, 192.0.2.1", 0}, // the client has written the first address itself
		{"192.0.2.2:4711", 0},
		{"2001:db8::1", 2},
		{"2001:db8::2", 0},
	} {
		_, allowed := sendUntilLimited(t, stoke.Platform, "/f", "X-Forwarded-For: "+c.forwardedFor)
		stoketest.Equal(t, "the number of requests allowed for "+c.forwardedFor, allowed, c.want)
	}
}
