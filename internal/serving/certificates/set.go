// Package certificates supplies the TLS certificates of a server on one machine. They come from the operator's files,
// or from a certificate authority that speaks ACME, such as Let's Encrypt.
//
// A [Set] chooses the certificate for each TLS handshake. A [Controller] keeps the ACME certificates of the routes' hosts
// up to date, and describes each host's certificate in the status of its routes.
package certificates

import (
	"cmp"
	"context"
	"crypto/tls"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/caddyserver/certmagic"
	"github.com/mholt/acmez/v3"
	"k8s.io/apimachinery/pkg/api/meta"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/store"
)

// A Set is the certificates of one endpoint. An empty set stands for an endpoint without TLS.
type Set struct {
	Files []*File
	// acme is nil unless EnableACME has been called.
	acme *acmeHosts
}

// EnableACME makes the set get a certificate for each host that an admitted route names, unless a file has a certificate for that host.
// Call it before the view runs. No certificate is requested until a [Controller] runs.
func (s *Set) EnableACME(view *store.View, options ACMEOptions) {
	s.acme = newACMEHosts(options)
	view.Routes.OnChange(func(before, after *v1.HTTPTrigger) {
		s.acme.setHost(store.KeyOf(cmp.Or(after, before)), s.acmeHostOf(after))
	})
}

// acmeHostOf returns the host for which a route needs a certificate from the authority, or "". The route may be nil.
func (s *Set) acmeHostOf(route *v1.HTTPTrigger) string {
	// An edited route is served until its edit has been refused, so this reads the condition even if it is for an older generation.
	if route == nil || !meta.IsStatusConditionTrue(route.Status.Conditions, v1.ConditionAdmitted) {
		return ""
	}
	host := hostName(route.Spec.Host)
	if !isPublicName(host) || len(s.fileCertificates(host)) > 0 {
		return ""
	}
	return host
}

// isPublicName reports whether an authority could certify a host.
func isPublicName(host string) bool {
	return certmagic.SubjectQualifiesForPublicCert(host) && !certmagic.SubjectIsIP(host)
}

// LoadStored loads the ACME certificates that an earlier server has stored. Call it after the view has synced, and before serving.
func (s *Set) LoadStored(ctx context.Context) {
	if s.acme != nil {
		s.acme.loadStored(ctx)
	}
}

func (s *Set) isEmpty() bool { return len(s.Files) == 0 && s.acme == nil }

// TLSConfig returns a server's configuration that offers some protocols, and chooses certificates from the set.
func (s *Set) TLSConfig(protocols ...string) *tls.Config {
	if s.acme != nil {
		protocols = append(protocols, acmez.ACMETLS1Protocol)
	}
	return &tls.Config{MinVersion: tls.VersionTLS12, NextProtos: protocols, GetCertificate: s.choose}
}

// choose returns the certificate for the host that a client has asked for by SNI. If no certificate is for that host, it returns the first file's.
func (s *Set) choose(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
	if s.acme != nil && slices.Equal(hello.SupportedProtos, []string{acmez.ACMETLS1Protocol}) {
		return s.acme.config.GetCertificate(hello) // the authority is checking that this server has the host
	}
	host := strings.ToLower(hello.ServerName)
	candidates := s.fileCertificates(host)
	for _, candidate := range candidates {
		// A host may have certificates with different kinds of key, of which a client supports only some.
		if hello.SupportsCertificate(candidate.Certificate) == nil {
			return candidate.Certificate, nil
		}
	}
	if s.acme != nil {
		if certificate := s.acme.awaitCertificate(hello.Context(), host); certificate != nil {
			return &certificate.Certificate, nil
		}
	}
	if len(s.Files) == 0 {
		return nil, nil // crypto/tls then tells the client that the name is not recognized
	}
	return s.Files[0].certificate().Certificate, nil
}

// fileCertificates returns the files' certificates for a host, best first. A certificate that has not expired is better than one that has.
// Apart from that, a certificate that names the host is better than a wildcard.
func (s *Set) fileCertificates(host string) []fileCertificate {
	var found []fileCertificate
	for _, file := range s.Files {
		if certificate := file.certificate(); certificate.Leaf.VerifyHostname(host) == nil {
			found = append(found, certificate)
		}
	}
	rank := func(certificate fileCertificate) int {
		switch {
		case time.Now().After(certificate.Leaf.NotAfter):
			return 2
		case !slices.Contains(certificate.Leaf.DNSNames, host):
			return 1
		}
		return 0
	}
	slices.SortStableFunc(found, func(a, b fileCertificate) int { return rank(a) - rank(b) })
	return found
}

// hostName returns a host in lower case, without its port and without a final dot.
func hostName(hostAndPort string) string {
	name := (&url.URL{Host: hostAndPort}).Hostname()
	return strings.ToLower(strings.TrimSuffix(name, "."))
}
