package server

import (
	"errors"
	"fmt"
	"net/url"
	"strings"
	"syscall"

	"github.com/spf13/pflag"
)

// ListenConfig holds the server's addresses and certificates.
type ListenConfig struct {
	Router, API, Internal string
	PublicURL             string
	RouterTLS, APITLS     KeyPair
}

func (l *ListenConfig) addFlags(flags *pflag.FlagSet) {
	flags.StringVar(&l.Router, "listen", "127.0.0.1:8888", "the router's address; port 0 picks a free port")
	flags.StringVar(&l.API, "api-listen", "127.0.0.1:8889", "the API's address")
	flags.StringVar(&l.Internal, "internal-listen", anyLoopbackPort, "the address at which functions call each other")
	flags.StringVar(&l.PublicURL, "public-url", "", "the URL at which users reach the router; commands print URLs that begin with it")
	flags.StringVar(&l.RouterTLS.Certificate, "tls-cert", "", "a PEM file with the router's certificate and chain; it is read again when it changes")
	flags.StringVar(&l.RouterTLS.Key, "tls-key", "", "the private key for --tls-cert")
	flags.StringVar(&l.APITLS.Certificate, "api-tls-cert", "", "a PEM file with the API's certificate and chain")
	flags.StringVar(&l.APITLS.Key, "api-tls-key", "", "the private key for --api-tls-cert")
}

func (l *ListenConfig) validate() error {
	if l.publicURL() == "" {
		return nil
	}
	parsed, err := url.Parse(l.publicURL())
	if err != nil || (parsed.Scheme != "http" && parsed.Scheme != "https") || parsed.Host == "" {
		return fmt.Errorf("--public-url: want a URL such as https://fn.example.com, not %q", l.publicURL())
	}
	return nil
}

func (l *ListenConfig) publicURL() string { return strings.TrimRight(l.PublicURL, "/") }

// listen opens an endpoint, which the stack will close. flag names the flag that set the address, for errors.
func (c *Config) listen(stops *stopStack, flag, address string, maxConnections int) (*endpoint, error) {
	e, err := newEndpoint(address, maxConnections, c.Log)
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, fmt.Errorf("cannot listen on %s: %w; choose another address with --%s", address, syscall.EADDRINUSE, flag)
	}
	if err != nil {
		return nil, fmt.Errorf("--%s: %w", flag, err)
	}
	stops.add(e.close)
	return e, nil
}

// maxPublicConnections returns how many connections the public router accepts. They get a quarter of the file descriptors,
// because each may need two more, for an instance and a spool, and the rest of the server needs descriptors too.
func (c *Config) maxPublicConnections() int {
	return int(max(min(c.Limits.Connections.Max, descriptorLimit()/4), 1))
}

// maxOtherConnections returns how many connections each other endpoint accepts.
// Each endpoint has its own limit, so that a full router does not lock anyone out of the API.
func (c *Config) maxOtherConnections() int {
	const minConnections = 64
	return max(c.maxPublicConnections()/4, minConnections)
}
