package trigger

import (
	"regexp"
	"strings"

	v1 "github.com/stokefn/stoke/api/v1"
)

const hidden = "(hidden)"

// credentialHeader matches the names of the headers that prove who a caller is.
var credentialHeader = regexp.MustCompile(`(?i)auth|cookie|token|secret|key|sig|hmac|pass|credential|session|jwt|assertion`)

// HideCredentials replaces the values of a request's credential headers, and of its query wherever that appears.
func HideCredentials(r *v1.EventRequest) {
	r.URL = hideQuery(r.URL)
	for name, values := range r.Header {
		for i, value := range values {
			switch {
			case name == "X-Stoke-Token": // which is only the token's name
			case credentialHeader.MatchString(name):
				values[i] = hidden
			case strings.HasPrefix(value, "/"), strings.Contains(value, "://"):
				values[i] = hideQuery(value)
			}
		}
	}
}

// hideQuery keeps the names in a URL's query. A part with no name may itself be a key.
func hideQuery(url string) string {
	path, query, _ := strings.Cut(url, "?")
	if query == "" {
		return url
	}
	parts := strings.Split(query, "&")
	for i, part := range parts {
		parts[i] = hidden
		if name, value, _ := strings.Cut(part, "="); strings.Trim(value, "=") != "" {
			parts[i] = name + "=" + hidden
		}
	}
	return path + "?" + strings.Join(parts, "&")
}
