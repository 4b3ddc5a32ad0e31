//go:build unix

package dispatch_test

import (
	"bufio"
	"context"
	"io"
	"net/http"
	"syscall"
	"testing"

	"github.com/stokefn/stoke/internal/compute/pool"
	"github.com/stokefn/stoke/internal/stoketest"
)

// Receive adds what the pool says to the streams of a retired instance after an hour, to each loan, if the rig asks for that.
func (l *watchedLink) Receive(ctx context.Context) ([]pool.Notice, error) {
	notices, err := l.Link.Receive(ctx)
	for _, notice := range notices {
		if loan, isLoan := notice.(pool.Loan); isLoan && l.remote.rig.expiring.Load() {
			notices = append(notices, pool.Recall{Version: loan.Version, Instance: loan.Instance, Expired: true})
		}
	}
	return notices, err
}

func TestOnlyAnEventStreamEndsCleanlyWhenItsInstanceExpires(t *testing.T) {
	for contentType, wantClean := range map[string]bool{"text/event-stream": true, "application/zip": false} {
		stop := make(chan struct{})
		r := newRig(t, 1, 1, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", contentType)
			_ = http.NewResponseController(w).Flush()
			<-stop
			panic(http.ErrAbortHandler)
		})
		r.expiring.Store(true)
		f := r.front()
		resp, err := http.ReadResponse(bufio.NewReader(f.send(get)), nil) //nolint:bodyclose // the connection is closed
		stoketest.Must(t, err)
		close(stop)
		_, err = io.ReadAll(resp.Body)
		stoketest.Equal(t, "whether "+contentType+" ended cleanly", err == nil, wantClean)
	}
}

func TestTheRoutersOwnLackOfDescriptorsRetiresNoInstance(t *testing.T) {
	r := newRig(t, 1, 1, answer)
	d := r.dispatcher(0, 3)
	d.mustCall(t, "/")

	var limit syscall.Rlimit
	stoketest.Must(t, syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit))
	stoketest.Must(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: 0, Max: limit.Max}))
	status := d.call("/")
	stoketest.Must(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit))

	stoketest.Equal(t, "the status without descriptors", status, http.StatusServiceUnavailable)
	d.mustCall(t, "/")
	stoketest.Equal(t, "the number of instances", r.started.Load(), 1)
}
