package server

import (
	"context"
	"errors"
	"io"
	"net"
	"strings"
	"time"

	"github.com/stokefn/stoke/internal/backend/kube"
	"github.com/stokefn/stoke/internal/retry"
)

// leaderTimeout is how long a connection waits for some process to become the leader.
const leaderTimeout = 30 * time.Second

// leaseIdentity names a process in the lease. It includes the IP address at which standbys reach the process.
func leaseIdentity(hostname, ip string) string { return hostname + "_" + ip }

// A standby is a listener that forwards its connections to the same port of the leader, until this process leads.
// A client can therefore connect to any control pod.
type standby struct {
	net.Listener
	lease *kube.Lease
	// local passes connections to Accept, which is called only while this process leads.
	local chan net.Conn
	// open ends when the listener is closed.
	open   context.Context
	cancel context.CancelFunc
}

func newStandby(listener net.Listener, lease *kube.Lease) net.Listener {
	s := &standby{Listener: listener, lease: lease, local: make(chan net.Conn)}
	s.open, s.cancel = context.WithCancel(context.Background())
	go s.acceptAll()
	return s
}

func (s *standby) acceptAll() {
	for {
		conn, err := s.Listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			retry.Sleep(s.open, 100*time.Millisecond) // most likely the process is out of file descriptors
			continue
		}
		go s.passToLeader(conn)
	}
}

func (s *standby) Accept() (net.Conn, error) {
	select {
	case conn := <-s.local:
		return conn, nil
	case <-s.open.Done():
		return nil, net.ErrClosed
	}
}

func (s *standby) Close() error {
	s.cancel()
	return s.Listener.Close()
}

// passToLeader waits until there is a leader, and gives it a connection. The leader may turn out to be this process.
func (s *standby) passToLeader(conn net.Conn) {
	waiting, cancel := context.WithTimeout(s.open, leaderTimeout)
	defer cancel()
	for waiting.Err() == nil {
		if leader := s.dialLeader(waiting); leader != nil {
			s.splice(conn, leader)
			return
		}
		select {
		case s.local <- conn:
			return
		case <-time.After(200 * time.Millisecond):
		case <-waiting.Done():
		}
	}
	_ = conn.Close()
}

// dialLeader connects to the leader. It returns nil if no other process leads, or if the leader is unreachable.
func (s *standby) dialLeader(ctx context.Context) net.Conn {
	holder := s.lease.Holder()
	if holder == "" || holder == s.lease.Identity {
		return nil
	}
	_, ip, _ := strings.Cut(holder, "_")
	_, port, _ := net.SplitHostPort(s.Addr().String())
	dialer := net.Dialer{Timeout: time.Second}
	conn, _ := dialer.DialContext(ctx, "tcp", net.JoinHostPort(ip, port)) // the caller tries again
	return conn
}

// splice copies in both directions until either connection is closed, or the listener is.
func (s *standby) splice(client, leader net.Conn) {
	closeBoth := func() {
		_ = client.Close()
		_ = leader.Close()
	}
	stopWatching := context.AfterFunc(s.open, closeBoth)
	defer stopWatching()
	go func() {
		_, _ = io.Copy(client, leader)
		closeBoth()
	}()
	_, _ = io.Copy(leader, client)
	closeBoth()
}
