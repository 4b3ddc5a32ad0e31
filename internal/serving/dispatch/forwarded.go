package dispatch

import (
	"context"
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

// isForwarded reports whether a header is a proxy's word about the client.
func isForwarded(name string) bool {
	if name[0] != 'X' {
		return name == "Forwarded"
	}
	name = normalized(name)
	return strings.HasPrefix(name, "x-forwarded-") || name == "x-real-ip"
}

type directKey struct{}

// Direct returns the base context for a listener that no proxy is in front of. Functions call such
// listeners, and may do so from the very address that a trusted proxy has.
func Direct(ctx context.Context) context.Context { return context.WithValue(ctx, directKey{}, true) }

func (o *Options) trusts(address string) bool {
	if len(o.TrustedProxies) == 0 {
		return false
	}
	ip, _ := netip.ParseAddr(address) // what is no address is in no prefix
	return slices.ContainsFunc(o.TrustedProxies, func(p netip.Prefix) bool { return p.Contains(ip.Unmap().WithZone("")) })
}

// appendForwarded says who called and how. X-Forwarded-For begins with the last address
// that a trusted proxy vouches for: anything before that is the client's own word.
func (x *exchange) appendForwarded(b []byte, peer string, proxied bool) []byte {
	r, chain := x.r, peer
	if proxied {
		earlier := strings.FieldsFunc(strings.Join(r.Header["X-Forwarded-For"], ","), func(c rune) bool { return c == ',' || c == ' ' })
		for _, address := range slices.Backward(earlier) {
			if chain = address + ", " + chain; !x.opts.trusts(address) {
				break
			}
		}
	}
	b = appendHeader(b, "X-Forwarded-For", chain)

	scheme := "http"
	if r.TLS != nil {
		scheme = "https"
	}
	if given := r.Header.Get("X-Forwarded-Proto"); proxied && given != "" {
		if strings.HasPrefix(given, "https") {
			scheme = "https"
		}
	} else {
		b = appendHeader(b, "X-Forwarded-Proto", scheme)
	}
	if !proxied || (r.Header["Forwarded"] == nil && r.Header["X-Forwarded-Host"] == nil) {
		b = append(strconv.AppendQuote(append(b, "Forwarded: host="...), r.Host), ";proto="+scheme+"\r\n"...)
		b = appendHeader(b, "X-Forwarded-Host", r.Host)
	}
	return b
}
