//go:build unix

package reload

import (
	"fmt"
	"net"
	"os"
	"syscall"
	"testing"

	"github.com/stokefn/stoke/internal/stoketest"
)

// activatedSocket returns a listening socket with the name that systemd would give it, and its address.
func activatedSocket(t *testing.T, name string) (*os.File, string) {
	file, err := openSocket("127.0.0.1:0")
	stoketest.Must(t, err)
	defer file.Close()
	fd, err := syscall.Dup(int(file.Fd()))
	stoketest.Must(t, err)
	named := os.NewFile(uintptr(fd), name)
	t.Cleanup(func() { _ = named.Close() })
	listener, err := listenerFor(named)
	stoketest.Must(t, err)
	defer listener.Close()
	return named, listener.Addr().String()
}

func TestASocketFromSystemdIsKnownByItsNameOrItsPort(t *testing.T) {
	byName, httpAddress := activatedSocket(t, "http-listen")
	byPort, apiAddress := activatedSocket(t, "stoke.socket")
	other, routerAddress := activatedSocket(t, "stoke.socket")
	_, apiPort, _ := net.SplitHostPort(apiAddress)
	wanted := []Address{{"listen", ":443"}, {"api-listen", ":" + apiPort}, {"http-listen", ":80"}}

	sockets := Sockets{activated: []*os.File{byName, byPort, other}}
	stoketest.Must(t, sockets.NameActivated(wanted...))
	for name, want := range map[string]string{"listen": routerAddress, "api-listen": apiAddress, "http-listen": httpAddress} {
		listener, err := sockets.Listen(name, "not used")
		stoketest.Must(t, err)
		stoketest.Equal(t, "the address of "+name, listener.Addr().String(), want)
		_ = listener.Close()
	}

	twoUnknown := Sockets{activated: []*os.File{byPort, other}}
	stoketest.Contains(t, fmt.Sprint(twoUnknown.NameActivated(wanted[0])), "whose purpose is unknown")
	twice := Sockets{activated: []*os.File{byName, byName}}
	stoketest.Contains(t, fmt.Sprint(twice.NameActivated(wanted...)), "a second socket for --http-listen")
}

func TestAConnectionWaitsWhileASocketHasNoListener(t *testing.T) {
	var sockets Sockets
	first, err := sockets.Listen("listen", "127.0.0.1:0")
	stoketest.Must(t, err)
	stoketest.Must(t, first.Close())
	client, err := net.Dial("tcp", first.Addr().String())
	stoketest.Must(t, err)
	defer client.Close()

	second, err := sockets.Listen("listen", "127.0.0.1:0")
	stoketest.Must(t, err)
	accepted, err := second.Accept()
	stoketest.Must(t, err)
	stoketest.Equal(t, "the accepted client", accepted.RemoteAddr().String(), client.LocalAddr().String())
	_ = accepted.Close()
	_ = second.Close()
	sockets.Close()
	stoketest.Equal(t, "whether the port is free after Close", stoketest.IsPortFree(first.Addr().String()), true)
}
