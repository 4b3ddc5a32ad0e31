//go:build linux

package bench

import (
	"context"
	"net"
	"os"
	"runtime"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/stokefn/stoke/internal/stoketest"
)

// threadNetwork is the file of the calling thread's network namespace.
const threadNetwork = "/proc/thread-self/ns/net"

// A privateNetwork is a network namespace that has only a loopback interface. A program inside it cannot reach any other machine.
type privateNetwork struct{ namespace *os.File }

func newPrivateNetwork(b *testing.B) (network privateNetwork) {
	stoketest.Must(b, withNetworkRestored(func() (err error) {
		if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
			return err
		}
		if err := enableLoopback(); err != nil {
			return err
		}
		network.namespace, err = os.Open(threadNetwork)
		return err
	}))
	b.Cleanup(func() { _ = network.namespace.Close() })
	return network
}

// run calls work inside the network. The sockets that work opens, and the programs that it starts, stay there.
func (n privateNetwork) run(work func()) error {
	return withNetworkRestored(func() error {
		if err := unix.Setns(int(n.namespace.Fd()), unix.CLONE_NEWNET); err != nil {
			return err
		}
		work()
		return nil
	})
}

// dial connects to an IP address inside the network.
func (n privateNetwork) dial(ctx context.Context, protocol, address string) (conn net.Conn, dialErr error) {
	err := n.run(func() { conn, dialErr = new(net.Dialer).DialContext(ctx, protocol, address) })
	if err != nil {
		return nil, err
	}
	return conn, dialErr
}

// withNetworkRestored calls work on one thread, and then moves the thread back to the network namespace that it was in.
func withNetworkRestored(work func() error) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	original, err := os.Open(threadNetwork)
	if err != nil {
		return err
	}
	defer original.Close()
	defer func() {
		if err := unix.Setns(int(original.Fd()), unix.CLONE_NEWNET); err != nil {
			panic(err) // other goroutines would run in the wrong network
		}
	}()
	return work()
}

// enableLoopback brings up the loopback interface of the calling thread's network namespace.
func enableLoopback() error {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(socket)
	request, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	request.SetUint16(unix.IFF_UP)
	return unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, request)
}
