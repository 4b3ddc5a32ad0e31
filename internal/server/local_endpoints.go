package server

import (
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"path/filepath"
	"strconv"

	"github.com/stokefn/stoke/internal/resource/store"
	"github.com/stokefn/stoke/internal/serving/certificates"
)

// localEndpoints are the endpoints of a server on one machine, and their certificates.
type localEndpoints struct {
	routers routerEndpoints
	api     *endpoint
	// forFunctions is the port of the public router that gets the connections which sandboxed functions make to its configured address.
	forFunctions *port
	// redirect is the port of --http-listen, or nil.
	redirect *port
	// certificates are the router's. They are empty if the router has no TLS.
	certificates *certificates.Set
}

func (c *Config) openLocalEndpoints(stops *stopStack, view *store.View) (*localEndpoints, error) {
	if err := c.sockets.NameActivated(c.Listen.addresses()...); err != nil {
		return nil, err
	}

	e := &localEndpoints{}
	var err error
	if e.routers, err = c.listenForRouting(stops); err != nil {
		return nil, err
	}
	if e.api, err = c.listen(stops, "api-listen", c.Listen.API, c.maxOtherConnections()); err != nil {
		return nil, err
	}
	public := e.routers.public
	if e.forFunctions, err = public.addLoopbackPort("functions"); err != nil {
		return nil, err
	}
	if address := c.Listen.httpAddress(); address != "" {
		if e.redirect, err = public.openPort("http-listen", address); err != nil {
			return nil, err
		}
	}
	return e, errors.Join(e.enableRouterTLS(c, view), e.enableAPITLS(c))
}

// loadKeyFiles reads certificates and their keys. flagPrefix is what the names of the files' flags begin with.
func loadKeyFiles(files KeyFiles, flagPrefix string, log *slog.Logger) ([]*certificates.File, error) {
	var loaded []*certificates.File
	for i, certificate := range files.Certificates {
		file, err := certificates.LoadFile(certificate, files.Keys[i], log)
		if err != nil {
			return nil, fmt.Errorf("--%stls-cert %s and --%[1]stls-key %[3]s: %[4]w", flagPrefix, certificate, files.Keys[i], err)
		}
		loaded = append(loaded, file)
	}
	return loaded, nil
}

func (e *localEndpoints) enableRouterTLS(c *Config, view *store.View) error {
	files, err := loadKeyFiles(c.Listen.RouterTLS, "", c.Log)
	e.certificates = &certificates.Set{Files: files}
	if err != nil || !c.Listen.hasRouterTLS() {
		return err
	}
	public := e.routers.public
	if c.Listen.hasAutoTLS() {
		options := certificates.ACMEOptions{
			Email:        c.Listen.ACMEEmail,
			DirectoryURL: c.Listen.ACMEDirectory,
			Dir:          filepath.Join(c.DataDir, "certificates"),
			HTTPSAddress: public.main.address(),
			Log:          c.Log,
		}
		if e.redirect != nil {
			options.HTTPPort = e.redirect.address().Port()
		}
		e.certificates.EnableACME(view, options)
	}
	if e.redirect != nil {
		e.redirect.Handler = e.certificates.RedirectHandler(e.publicHTTPSPort(c.Listen.publicURL()))
	}
	config := e.certificates.TLSConfig("h2", "http/1.1")
	e.forFunctions.TLS = config
	return public.enableTLS(config)
}

// publicHTTPSPort returns the port at which clients reach the router, or "" if that is the default port of HTTPS.
func (e *localEndpoints) publicHTTPSPort(publicURL string) string {
	port := strconv.Itoa(int(e.routers.public.main.address().Port()))
	if parsed, err := url.Parse(publicURL); err == nil && parsed.Scheme == "https" {
		port = parsed.Port()
	}
	if port == httpsPort {
		return ""
	}
	return port
}

// enableAPITLS gives the API its own certificates. Without those, an API that other machines can reach shares the router's, if --auto-tls is on.
func (e *localEndpoints) enableAPITLS(c *Config) error {
	files, err := loadKeyFiles(c.Listen.APITLS, "api-", c.Log)
	switch {
	case err != nil:
		return err
	case len(files) > 0:
		return e.api.enableTLS((&certificates.Set{Files: files}).TLSConfig("http/1.1"))
	case c.Listen.hasAutoTLS() && e.api.main.isExposed():
		return e.api.enableTLS(e.certificates.TLSConfig("http/1.1"))
	}
	return nil
}
