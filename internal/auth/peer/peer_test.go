package peer_test

import (
	"crypto/tls"
	"io"
	"net"
	"testing"

	"github.com/stokefn/stoke/internal/auth/peer"
)

// handshake connects a client to a server, and returns the client's public key as the server saw it.
// It returns "" if either side rejects the other.
func handshake(t *testing.T, server, client *tls.Config) string {
	listener, err := tls.Listen("tcp", "127.0.0.1:0", server)
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	go func() {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		defer conn.Close()
		secure := conn.(*tls.Conn)
		if err := secure.Handshake(); err != nil {
			return
		}
		_, _ = io.WriteString(conn, peer.PublicKeyOf(new(secure.ConnectionState())))
	}()
	conn, err := tls.DialWithDialer(new(net.Dialer), "tcp", listener.Addr().String(), client)
	if err != nil {
		return ""
	}
	defer conn.Close()
	name, _ := io.ReadAll(conn)
	return string(name)
}

func TestOnlyTrustedKeysConnect(t *testing.T) {
	control := peer.NewKey()
	router, collector := control.Derive("router"), control.Derive("collector")
	for name, c := range map[string]struct {
		server, client *tls.Config
		want           string
	}{
		"both as expected":      {control.Server(router.Public()), router.Client(control.Public()), router.Public()},
		"another purpose's key": {control.Server(router.Public()), collector.Client(control.Public()), ""},
		"another installation":  {control.Server(router.Public()), peer.NewKey().Derive("router").Client(control.Public()), ""},
		"a client with no key":  {control.Server(router.Public(), ""), &tls.Config{InsecureSkipVerify: true}, ""},
		"an impostor":           {collector.Server(router.Public()), router.Client(control.Public()), ""},
	} {
		if got := handshake(t, c.server, c.client); got != c.want {
			t.Errorf("%s: the client was taken for %q, want %q", name, got, c.want)
		}
	}
}
