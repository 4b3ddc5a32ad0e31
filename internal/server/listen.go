package server

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/mail"
	"net/url"
	"strings"

	"github.com/spf13/pflag"

	"github.com/stokefn/stoke/internal/server/reload"
	"github.com/stokefn/stoke/internal/serving/certificates"
)

const (
	defaultRouterAddress = "127.0.0.1:8888"
	httpsPort            = "443"
	httpPort             = "80"
	// noAddress is the value of --http-listen that opens no port.
	noAddress = "off"
)

// ListenConfig holds the server's addresses and certificates.
type ListenConfig struct {
	Router, API, Internal string
	// HTTP is the address that redirects to the router's HTTPS address.
	HTTP              string
	PublicURL         string
	RouterTLS, APITLS KeyFiles
	// ACMEEmail is the value of --auto-tls. If it is empty, the server gets no certificates by itself.
	ACMEEmail, ACMEDirectory string

	// routerFlag tells whether the user has given --listen.
	routerFlag *pflag.Flag
}

// KeyFiles holds the paths of certificates and of their private keys, in the same order.
type KeyFiles struct{ Certificates, Keys []string }

func (l *ListenConfig) addFlags(flags *pflag.FlagSet) {
	flags.StringVar(&l.Router, "listen", defaultRouterAddress, "the router's address; port 0 picks a free port; with --auto-tls the default is :443")
	l.routerFlag = flags.Lookup("listen")
	flags.StringVar(&l.HTTP, "http-listen", "", "an address that redirects HTTP to the router's HTTPS, or off (default: port 80 with --auto-tls on port 443)")
	flags.StringVar(&l.API, "api-listen", "127.0.0.1:8889", "the API's address")
	flags.StringVar(&l.Internal, "internal-listen", anyLoopbackPort, "the address at which functions call each other")
	flags.StringVar(&l.PublicURL, "public-url", "", "the URL at which users reach the router; commands print URLs that begin with it")
	flags.StringVar(&l.ACMEEmail, "auto-tls", "", "get and renew certificates for the routes' hosts, with an account for this `email` address; this accepts the authority's terms")
	flags.StringVar(&l.ACMEDirectory, "acme-directory", certificates.LetsEncrypt, "the `URL` of the certificate authority for --auto-tls")
	flags.Func("tls-cert", "a PEM `file` with a certificate and its chain for the router; it is read again when it changes (repeatable)",
		pathAppender(&l.RouterTLS.Certificates))
	flags.Func("tls-key", "a `file` with the private key for each --tls-cert, in the same order", pathAppender(&l.RouterTLS.Keys))
	flags.Func("api-tls-cert", "a PEM `file` with a certificate and its chain for the API (repeatable)", pathAppender(&l.APITLS.Certificates))
	flags.Func("api-tls-key", "a `file` with the private key for each --api-tls-cert, in the same order", pathAppender(&l.APITLS.Keys))
}

// pathAppender returns a function that adds a comma-separated list of paths to a slice.
func pathAppender(paths *[]string) func(string) error {
	return func(list string) error {
		for path := range strings.SplitSeq(list, ",") {
			if path = strings.TrimSpace(path); path != "" {
				*paths = append(*paths, path)
			}
		}
		return nil
	}
}

func (l *ListenConfig) validate() error {
	errs := []error{l.validateAddresses()}
	if l.publicURL() != "" && !isHTTPURL(l.publicURL()) {
		errs = append(errs, fmt.Errorf("--public-url: want a URL such as https://fn.example.com, not %q", l.publicURL()))
	}
	if !isHTTPURL(l.ACMEDirectory) {
		errs = append(errs, fmt.Errorf("--acme-directory: want a URL such as %s, not %q", certificates.LetsEncrypt, l.ACMEDirectory))
	}
	if parsed, err := mail.ParseAddress(l.ACMEEmail); l.hasAutoTLS() && (err != nil || parsed.Address != l.ACMEEmail) {
		errs = append(errs, fmt.Errorf("--auto-tls: want an email address such as you@example.com, not %q", l.ACMEEmail))
	}
	if l.httpAddress() != "" && !l.hasRouterTLS() {
		errs = append(errs, errors.New("--http-listen redirects to HTTPS, so it needs --auto-tls or --tls-cert"))
	}
	return errors.Join(append(errs, l.RouterTLS.validate(""), l.APITLS.validate("api-"))...)
}

// validateAddresses checks that each address has a port, and that no two flags have the same address.
func (l *ListenConfig) validateAddresses() error {
	flagsByAddress := map[string]string{}
	for _, socket := range l.addresses() {
		_, portName, splitErr := net.SplitHostPort(socket.Address)
		port, portErr := net.LookupPort("tcp", portName)
		if splitErr != nil || portErr != nil {
			return fmt.Errorf("--%s: want an address such as 127.0.0.1:8888 or :443, not %q", socket.Name, socket.Address)
		}
		if other := flagsByAddress[socket.Address]; other != "" && port != 0 {
			return fmt.Errorf("--%s and --%s are both %s; give each its own port", other, socket.Name, socket.Address)
		}
		flagsByAddress[socket.Address] = socket.Name
	}
	return nil
}

// addresses returns the addresses that the server listens on, by the names of their flags. The first is the router's.
func (l *ListenConfig) addresses() []reload.Address {
	all := []reload.Address{
		{Name: "listen", Address: l.routerAddress()},
		{Name: "api-listen", Address: l.API},
		{Name: "internal-listen", Address: l.Internal},
	}
	if address := l.httpAddress(); address != "" {
		all = append(all, reload.Address{Name: "http-listen", Address: address})
	}
	return all
}

func isHTTPURL(text string) bool {
	parsed, err := url.Parse(text)
	return err == nil && (parsed.Scheme == "http" || parsed.Scheme == "https") && parsed.Host != ""
}

// validate checks that each certificate has a key. flagPrefix is what the names of the files' flags begin with.
func (k KeyFiles) validate(flagPrefix string) error {
	if len(k.Certificates) == len(k.Keys) {
		return nil
	}
	return fmt.Errorf("give both --%stls-cert and --%[1]stls-key, with one key for each certificate; there are %d and %d", flagPrefix, len(k.Certificates), len(k.Keys))
}

func (l *ListenConfig) hasAutoTLS() bool { return l.ACMEEmail != "" }
func (l *ListenConfig) hasRouterTLS() bool {
	return l.hasAutoTLS() || len(l.RouterTLS.Certificates) > 0
}
func (l *ListenConfig) publicURL() string { return strings.TrimRight(l.PublicURL, "/") }

// routerAddress returns the router's address. A certificate authority must be able to reach that address, so --auto-tls changes its default.
func (l *ListenConfig) routerAddress() string {
	if l.hasAutoTLS() && !l.routerFlag.Changed {
		return ":" + httpsPort
	}
	return l.Router
}

// httpAddress returns the address that redirects to HTTPS, or "" if there is none.
func (l *ListenConfig) httpAddress() string {
	if strings.EqualFold(l.HTTP, noAddress) {
		return ""
	}
	host, port, _ := net.SplitHostPort(l.routerAddress())
	if l.hasAutoTLS() && port == httpsPort {
		return cmp.Or(l.HTTP, net.JoinHostPort(host, httpPort))
	}
	return l.HTTP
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
