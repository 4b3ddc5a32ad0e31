package proxy

import (
	"context"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
)

// isForwardingHeader reports whether a header is one in which a reverse proxy describes the original client, such as X-Forwarded-For.
// The name must be in canonical form.
func isForwardingHeader(name string) bool {
	if name[0] != 'X' {
		return name == "Forwarded"
	}
	name = normalizeHeaderName(name)
	return strings.HasPrefix(name, "x-forwarded-") || name == "x-real-ip"
}

type directClientsKey struct{}

// WithDirectClients returns the base context for a listener that has no reverse proxy in front of it.
// Forwarding headers are never trusted on such a listener. Functions call it, and may share an IP address with a trusted proxy.
func WithDirectClients(ctx context.Context) context.Context {
	return context.WithValue(ctx, directClientsKey{}, true)
}

// isTrustedProxy reports whether an IP address is in one of the ranges in TrustedProxies.
func (p *Proxy) isTrustedProxy(address string) bool {
	if len(p.TrustedProxies) == 0 {
		return false
	}
	ip, _ := netip.ParseAddr(address) // an invalid address gives the zero Addr, which no prefix contains
	ip = ip.Unmap().WithZone("")
	return slices.ContainsFunc(p.TrustedProxies, func(prefix netip.Prefix) bool { return prefix.Contains(ip) })
}

// peerOf returns the IP address of a request's connection, and reports whether that is the address of a trusted proxy.
func (p *Proxy) peerOf(r *http.Request) (address string, isProxy bool) {
	address, _, _ = net.SplitHostPort(r.RemoteAddr)
	return address, p.isTrustedProxy(address) && r.Context().Value(directClientsKey{}) == nil
}

// ClientAddress returns the address of a request's client, which a function finds first in X-Forwarded-For.
// It returns the zero Addr if a trusted proxy has given something that is not an address.
func (p *Proxy) ClientAddress(r *http.Request) netip.Addr {
	client, isProxy := p.peerOf(r)
	if isProxy {
		client, _, _ = strings.Cut(p.trustedForwardedFor(r, client), ",")
	}
	// Some load balancers add the client's port.
	if withPort, err := netip.ParseAddrPort(client); err == nil {
		return withPort.Addr()
	}
	address, _ := netip.ParseAddr(client)
	return address
}

// appendForwardingHeaders appends the headers that give the function the client's address, and the scheme and host that the client used.
// peer is the IP address of the connection. isProxied is set if peer is a trusted proxy, whose own forwarding headers are kept.
func (x *exchange) appendForwardingHeaders(b []byte, peer string, isProxied bool) []byte {
	r := x.r
	forwardedFor := peer
	if isProxied {
		forwardedFor = x.proxy.trustedForwardedFor(r, peer)
	}
	b = appendHeader(b, "X-Forwarded-For", forwardedFor)

	proxyScheme := r.Header.Get("X-Forwarded-Proto")
	proxySetScheme := isProxied && proxyScheme != ""
	scheme := "http"
	if r.TLS != nil || (proxySetScheme && strings.HasPrefix(proxyScheme, "https")) {
		scheme = "https"
	}
	if !proxySetScheme {
		b = appendHeader(b, "X-Forwarded-Proto", scheme)
	}

	proxySetHost := isProxied && (r.Header["Forwarded"] != nil || r.Header["X-Forwarded-Host"] != nil)
	if !proxySetHost {
		b = append(b, `Forwarded: host="`...)
		b = append(b, r.Host...) // a valid host has no character that needs escaping
		b = append(b, `";proto=`...)
		b = append(b, scheme...)
		b = append(b, "\r\n"...)
		b = appendHeader(b, "X-Forwarded-Host", r.Host)
	}
	return b
}

// trustedForwardedFor returns the X-Forwarded-For value for a request that came from the trusted proxy at peer.
// It follows the request's X-Forwarded-For list backwards, up to and including the first address that is not a trusted proxy.
// That address is the client. Any earlier addresses are dropped, because the client could have forged them.
func (p *Proxy) trustedForwardedFor(r *http.Request, peer string) string {
	received := strings.Join(r.Header["X-Forwarded-For"], ",")
	addresses := strings.FieldsFunc(received, func(c rune) bool { return c == ',' || c == ' ' })
	chain := peer
	for _, address := range slices.Backward(addresses) {
		chain = address + ", " + chain
		if !p.isTrustedProxy(address) {
			break
		}
	}
	return chain
}
