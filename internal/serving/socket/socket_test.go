//go:build unix

package socket_test

import (
	"bytes"
	"errors"
	"io"
	"net"
	"os"
	"testing"
	"time"

	"github.com/stokefn/stoke/internal/serving/socket"
	"github.com/stokefn/stoke/internal/stoketest"
)

// connect returns both ends of a TCP connection.
func connect(t *testing.T) (own, peer net.Conn) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	stoketest.Must(t, err)
	defer listener.Close()
	own, err = net.Dial("tcp", listener.Addr().String())
	stoketest.Must(t, err)
	peer, err = listener.Accept()
	stoketest.Must(t, err)
	t.Cleanup(func() { _ = errors.Join(own.Close(), peer.Close()) })
	return own, peer
}

func TestARequestOfAnySizeArrivesWhole(t *testing.T) {
	for _, size := range []int{1, 16 << 20} { // the second is more than a socket's buffers can hold
		own, peer := connect(t)
		request := bytes.Repeat([]byte("0123456"), size/7+1)
		go func() {
			received := make([]byte, len(request))
			_, _ = io.ReadFull(peer, received)
			_, _ = peer.Write(received)
			_ = peer.Close()
		}()
		s := socket.New(own)
		n, err := s.WriteRequest(request)
		stoketest.Must(t, err)
		echoed, err := io.ReadAll(s)
		stoketest.Must(t, err)
		if n != len(request) || !bytes.Equal(echoed, request) {
			t.Errorf("%d of %d bytes were written, and %d came back", n, len(request), len(echoed))
		}
	}
}

func TestADeadlineOrACloseEndsAWait(t *testing.T) {
	own, _ := connect(t)
	s := socket.New(own)
	_ = own.SetReadDeadline(time.Now().Add(10 * time.Millisecond))
	n, err := s.WriteRequest([]byte("unanswered"))
	stoketest.Must(t, err)
	stoketest.Equal(t, "the number of bytes written", n, 10)
	if _, err := s.Read(make([]byte, 1)); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("a read after the deadline returned %v", err)
	}
	time.AfterFunc(10*time.Millisecond, func() { _ = own.Close() })
	if _, err := s.Write(make([]byte, 64<<20)); !errors.Is(err, net.ErrClosed) {
		t.Errorf("a write during a close returned %v", err)
	}
}

func TestAConnectionIsNotIdleWithUnreadDataOrAfterAClose(t *testing.T) {
	own, peer := connect(t)
	s := socket.New(own)
	stoketest.Equal(t, "whether a new connection is idle", s.IsOpenAndIdle(), true)
	_, _ = peer.Write([]byte("x"))
	stoketest.Eventually(t, "the byte is seen", func() bool { return !s.IsOpenAndIdle() })
	n, _ := s.Read(make([]byte, 2))
	stoketest.Equal(t, "the number of bytes read", n, 1)
	stoketest.Equal(t, "whether it is idle after the read", s.IsOpenAndIdle(), true)
	_ = peer.Close()
	stoketest.Eventually(t, "the close is seen", func() bool { return !s.IsOpenAndIdle() })
}
