package certificates

import (
	"context"
	"log/slog"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/caddyserver/certmagic"
	"go.uber.org/zap"

	"github.com/stokefn/stoke/internal/resource/store"
)

// LetsEncrypt is the URL of the directory of Let's Encrypt.
const LetsEncrypt = certmagic.LetsEncryptProductionCA

const (
	// maxHandshakeWait is how long a TLS handshake waits for a new host's first certificate.
	maxHandshakeWait = 20 * time.Second
	// maxConcurrentOrders limits how many hosts ask for their first certificate at once.
	maxConcurrentOrders = 4
)

// ACMEOptions are the settings for getting certificates from an authority.
type ACMEOptions struct {
	Email, DirectoryURL string
	// Dir is the directory that holds the account, the certificates and their keys.
	Dir string
	// HTTPSAddress and HTTPPort are where the server answers the authority's challenges. HTTPPort is 0 if there is no such port.
	HTTPSAddress netip.AddrPort
	HTTPPort     uint16
	Log          *slog.Logger
}

// acmeHosts holds the hosts that need a certificate from the authority. The library certmagic gets, stores and renews their certificates.
type acmeHosts struct {
	cache  *certmagic.Cache
	config *certmagic.Config
	issuer *certmagic.ACMEIssuer
	log    *slog.Logger
	// orders has an element for each order in progress.
	orders chan struct{}
	// added is signalled when a host has been added.
	added chan struct{}
	// onChange is called when a host's certificate or its last error has changed. It is set before run is called.
	onChange func(routes ...store.Key)

	mu      sync.Mutex
	byName  map[string]*acmeHost
	byRoute map[store.Key]*acmeHost
}

// An acmeHost is a host that at least one route names. The mutex of its acmeHosts guards it.
type acmeHost struct {
	name   string
	routes map[store.Key]struct{}
	// stopOrdering is nil until a goroutine has begun to get the host's certificate.
	stopOrdering context.CancelFunc
	// firstAttemptEnded is closed once the host has a certificate, or has failed to get one.
	firstAttemptEnded chan struct{}
	// lastError is why the last attempt to get or renew the certificate failed, or nil.
	lastError error
}

func newACMEHosts(options ACMEOptions) *acmeHosts {
	a := &acmeHosts{
		log:     options.Log,
		orders:  make(chan struct{}, maxConcurrentOrders),
		added:   make(chan struct{}, 1),
		byName:  map[string]*acmeHost{},
		byRoute: map[store.Key]*acmeHost{},
	}
	silent := zap.NewNop() // onEvent and order log what an operator needs
	a.cache = certmagic.NewCache(certmagic.CacheOptions{
		GetConfigForCert: func(certmagic.Certificate) (*certmagic.Config, error) { return a.config, nil },
		Logger:           silent,
	})
	a.config = certmagic.New(a.cache, certmagic.Config{
		Storage: &certmagic.FileStorage{Path: options.Dir},
		OnEvent: a.onEvent,
		// With stapling, loading a stored certificate could wait for the network.
		OCSP:   certmagic.OCSPConfig{DisableStapling: true},
		Logger: silent,
	})
	// certmagic opens a port for a challenge only if the port is free. It is given the server's own ports, so it opens none.
	a.issuer = certmagic.NewACMEIssuer(a.config, certmagic.ACMEIssuer{
		CA:                   options.DirectoryURL,
		Email:                options.Email,
		Agreed:               true,
		ListenHost:           options.HTTPSAddress.Addr().String(),
		AltTLSALPNPort:       int(options.HTTPSAddress.Port()),
		AltHTTPPort:          int(options.HTTPPort),
		DisableHTTPChallenge: options.HTTPPort == 0,
		Logger:               silent,
	})
	a.config.Issuers = []certmagic.Issuer{a.issuer}
	return a
}

// setHost records which host a route needs a certificate for. name is empty if the route needs none.
func (a *acmeHosts) setHost(route store.Key, name string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if old := a.byRoute[route]; old != nil && old.name != name {
		a.removeLocked(old, route)
	}
	if name == "" {
		return
	}
	if a.byName[name] == nil {
		a.byName[name] = &acmeHost{name: name, routes: map[store.Key]struct{}{}, firstAttemptEnded: make(chan struct{})}
		select {
		case a.added <- struct{}{}:
		default:
		}
	}
	a.byName[name].routes[route] = struct{}{}
	a.byRoute[route] = a.byName[name]
}

// removeLocked records that a route no longer names a host. Without routes, the host's certificate is neither served nor renewed, but stays stored.
func (a *acmeHosts) removeLocked(host *acmeHost, route store.Key) {
	delete(a.byRoute, route)
	delete(host.routes, route)
	if len(host.routes) > 0 {
		return
	}
	delete(a.byName, host.name)
	if host.stopOrdering != nil {
		host.stopOrdering()
	}
	a.cache.RemoveManaged([]certmagic.SubjectIssuer{{Subject: host.name}})
}

// find returns a copy of a host's record, which is only for reading its lastError and its firstAttemptEnded.
func (a *acmeHosts) find(name string) (host acmeHost, isFound bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if found := a.byName[name]; found != nil {
		return *found, true
	}
	return acmeHost{}, false
}

func (a *acmeHosts) loadStored(ctx context.Context) {
	a.mu.Lock()
	names := slices.Collect(maps.Keys(a.byName))
	a.mu.Unlock()
	for _, name := range names {
		_, _ = a.config.CacheManagedCertificate(ctx, name) // order tries again, and reports a failure
	}
}

// certificate returns a host's newest certificate, or nil.
func (a *acmeHosts) certificate(name string) *certmagic.Certificate {
	cached := a.cache.AllMatchingCertificates(name)
	if len(cached) == 0 {
		return nil
	}
	newest := slices.MaxFunc(cached, func(a, b certmagic.Certificate) int { return a.Leaf.NotAfter.Compare(b.Leaf.NotAfter) })
	return &newest
}

// awaitCertificate returns the certificate of a host that a route names, or nil. If the host is new, it waits for the first attempt to get one.
func (a *acmeHosts) awaitCertificate(ctx context.Context, name string) *certmagic.Certificate {
	host, isFound := a.find(name)
	if !isFound {
		return nil
	}
	if certificate := a.certificate(name); certificate != nil {
		return certificate
	}
	select {
	case <-host.firstAttemptEnded:
	case <-time.After(maxHandshakeWait):
	case <-ctx.Done():
	}
	return a.certificate(name)
}
