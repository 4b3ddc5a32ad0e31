//go:build unix

package proxy_test

import (
	"bufio"
	"context"
	"io"
	"net/http"
	"syscall"
	"testing"

	"github.com/stokefn/stoke/internal/compute/link"
	"github.com/stokefn/stoke/internal/stoketest"
)

// Receive returns the pool's notices. If the fixture's expiring flag is set, it adds an expired recall for each loan.
// The real pool sends such a recall an hour after it has retired an instance that still has streams.
func (l *watchedLink) Receive(ctx context.Context) ([]link.Notice, error) {
	notices, err := l.Pool.Receive(ctx)
	for _, notice := range notices {
		if loan, isLoan := notice.(link.Loan); isLoan && l.owner.fixture.expiring.Load() {
			notices = append(notices, link.Recall{Version: loan.Version, Instance: loan.Instance, Expired: true})
		}
	}
	return notices, err
}

func TestOnlyAnEventStreamEndsCleanlyWhenItsInstanceExpires(t *testing.T) {
	for contentType, wantClean := range map[string]bool{"text/event-stream": true, "application/zip": false} {
		stop := make(chan struct{})
		f := newFixture(t, 1, 1, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", contentType)
			_ = http.NewResponseController(w).Flush()
			<-stop
			panic(http.ErrAbortHandler)
		})
		f.expiring.Store(true)
		server := f.startServer()
		resp, err := http.ReadResponse(bufio.NewReader(server.send(getRequest)), nil) //nolint:bodyclose // the connection is closed
		stoketest.Must(t, err)
		close(stop)
		_, err = io.ReadAll(resp.Body)
		stoketest.Equal(t, "whether "+contentType+" ended cleanly", err == nil, wantClean)
	}
}

func TestTheRoutersOwnLackOfDescriptorsRetiresNoInstance(t *testing.T) {
	f := newFixture(t, 1, 1, answerEmpty)
	p := f.newProxy(0, 3)
	p.mustCall(t, "/")

	var limit syscall.Rlimit
	stoketest.Must(t, syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit))
	stoketest.Must(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: 0, Max: limit.Max}))
	status := p.call("/")
	stoketest.Must(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit))

	stoketest.Equal(t, "the status without descriptors", status, http.StatusServiceUnavailable)
	p.mustCall(t, "/")
	stoketest.Equal(t, "the number of instances", f.started.Load(), 1)
}
