package server

import (
	"context"
	"errors"
	"io"
	"net"
	"strings"
	"time"

	"github.com/stokefn/stoke/internal/backend/kube"
	"github.com/stokefn/stoke/internal/sleep"
)

// vacancy is how long a connection waits for there to be a leader.
const vacancy = 30 * time.Second

// identity names a process in the lease, and says where standbys can reach it.
func identity(host, ip string) string { return host + "_" + ip }

// A standby is a listener that passes connections on to the leader's same port,
// until this process is the leader. So any control pod will do for any caller.
type standby struct {
	net.Listener
	lease  *kube.Lease
	own    chan net.Conn
	open   context.Context
	cancel context.CancelFunc
}

func standBy(listener net.Listener, lease *kube.Lease) net.Listener {
	s := &standby{Listener: listener, lease: lease, own: make(chan net.Conn)}
	s.open, s.cancel = context.WithCancel(context.Background())
	go func() {
		for {
			conn, err := listener.Accept()
			if errors.Is(err, net.ErrClosed) {
				return
			} else if err != nil {
				sleep.For(s.open, 100*time.Millisecond) // out of descriptors, most likely
				continue
			}
			go s.place(conn)
		}
	}()
	return s
}

func (s *standby) Accept() (net.Conn, error) {
	select {
	case conn := <-s.own:
		return conn, nil
	case <-s.open.Done():
		return nil, net.ErrClosed
	}
}

func (s *standby) Close() error {
	s.cancel()
	return s.Listener.Close()
}

// place gives a connection to whichever process leads first.
func (s *standby) place(conn net.Conn) {
	waiting, cancel := context.WithTimeout(s.open, vacancy)
	defer cancel()
	_, port, _ := net.SplitHostPort(s.Addr().String())
	for waiting.Err() == nil {
		if holder := s.lease.Holder(); holder != "" && holder != s.lease.Identity {
			_, ip, _ := strings.Cut(holder, "_")
			if leader, err := (&net.Dialer{Timeout: time.Second}).DialContext(waiting, "tcp", net.JoinHostPort(ip, port)); err == nil {
				s.splice(conn, leader)
				return
			}
		}
		select {
		case s.own <- conn:
			return
		case <-time.After(200 * time.Millisecond):
		case <-waiting.Done():
		}
	}
	_ = conn.Close()
}

// splice copies both ways until either end closes, or the listener does.
func (s *standby) splice(a, b net.Conn) {
	hangUp := func() { _, _ = a.Close(), b.Close() }
	defer context.AfterFunc(s.open, hangUp)()
	go func() {
		_, _ = io.Copy(a, b)
		hangUp()
	}()
	_, _ = io.Copy(b, a)
	hangUp()
}
