package certificates

import (
	"cmp"
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/dustin/go-humanize/english"
	"github.com/mholt/acmez/v3/acme"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/condition"
	"github.com/stokefn/stoke/internal/resource/store"
)

// stateOf returns the Certificate condition for a route that has a host.
func (s *Set) stateOf(route *v1.HTTPTrigger) condition.State {
	host := hostName(route.Spec.Host)
	if fromFiles := s.fileCertificates(host); len(fromFiles) > 0 {
		return stateOfCertificate(host, fromFiles[0].Leaf, fromFiles[0].rereadErr)
	}
	switch {
	case s.acme == nil:
		return condition.False(v1.ReasonNoCertificate, "no --tls-cert of the server is for %s; add one, or start the server with --auto-tls", host)
	case !isPublicName(host):
		return condition.False(v1.ReasonNoCertificate, "%s is not a public host name, so --auto-tls cannot get a certificate for it", host)
	case condition.Of(route, v1.ConditionAdmitted).IsFalse():
		return condition.False(v1.ReasonNoCertificate, "the route is not served, so it needs no certificate")
	}
	record, _ := s.acme.find(host)
	if certificate := s.acme.certificate(host); certificate != nil {
		return stateOfCertificate(host, certificate.Leaf, record.lastError)
	}
	if record.lastError != nil {
		return condition.False(v1.ReasonNoCertificate, "cannot get a certificate for %s, and will try again: %s", host, describeError(record.lastError))
	}
	return condition.Progressing("getting a certificate for %s", host)
}

// stateOfCertificate describes a host's certificate. renewalErr is why the last renewal failed, or nil.
func stateOfCertificate(host string, leaf *x509.Certificate, renewalErr error) condition.State {
	expiry := leaf.NotAfter.UTC().Format(time.RFC3339)
	state := condition.True
	state.Message = fmt.Sprintf("the certificate for %s is from %s, and is valid until %s", host, cmp.Or(leaf.Issuer.CommonName, leaf.Issuer.String()), expiry)
	if renewalErr != nil {
		state.Reason = v1.ReasonRenewalFailed
	}
	if time.Now().After(leaf.NotAfter) {
		state = condition.False(v1.ReasonNoCertificate, "the certificate for %s expired at %s", host, expiry)
	}
	if renewalErr != nil {
		state.Message += "; cannot renew it: " + describeError(renewalErr)
	}
	return state
}

// describeError returns the part of an error from certmagic that says what went wrong.
func describeError(err error) string {
	problem, isFromAuthority := errors.AsType[acme.Problem](err)
	if !isFromAuthority {
		return err.Error()
	}
	text := "the authority says: " + problem.Detail
	switch problem.Type {
	case acme.ProblemTypeConnection, acme.ProblemTypeDNS, acme.ProblemTypeTLS, acme.ProblemTypeUnauthorized:
		text += "; check that the host's DNS record points to this server, and that ports 80 and 443 are open"
	}
	return text
}

// Warnings warns of a route without a host, if only the hosts of routes have certificates.
func (s *Set) Warnings(obj v1.Object) []string {
	route, isRoute := obj.(*v1.HTTPTrigger)
	if !isRoute || route.Spec.Host != "" || s.acme == nil || len(s.Files) > 0 {
		return nil
	}
	return []string{"it has no host, and --auto-tls serves only the hosts of routes. It answers at those hosts, unless their own routes match first; give it a --host"}
}

// Checks reports whether every served host has a certificate, for 'stoke check'. It returns nothing if the set is empty.
func (s *Set) Checks(view *store.View) []v1.Check {
	if s.isEmpty() {
		return nil
	}
	states := map[string]condition.State{}
	for route := range view.Routes.All() {
		if route.Spec.Host != "" && condition.Of(route, v1.ConditionAdmitted).IsTrue() {
			states[hostName(route.Spec.Host)] = s.stateOf(route)
		}
	}
	problems := slices.DeleteFunc(slices.Collect(maps.Values(states)), func(state condition.State) bool {
		return state.IsTrue() && state.Reason != v1.ReasonRenewalFailed
	})
	check := v1.Check{Name: "certificates", Healthy: true, Message: "valid for " + english.Plural(len(states), "host", "")}
	if len(problems) > 0 {
		// The check names no host, because a token for one namespace may read it.
		check.Degraded = true
		check.Message = fmt.Sprintf("missing or not renewed for %d of %s; 'stoke route get NAME' says why", len(problems), english.Plural(len(states), "host", ""))
	}
	return []v1.Check{check}
}
