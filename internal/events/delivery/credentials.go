package delivery

import (
	"regexp"
	"strings"

	v1 "github.com/stokefn/stoke/api/v1"
)

// hiddenValue is shown in place of a value that may be a credential.
const hiddenValue = "(hidden)"

// credentialHeader matches the name of a header that is likely to hold a credential.
var credentialHeader = regexp.MustCompile(`(?i)auth|cookie|token|secret|key|sig|hmac|pass|credential|session|jwt|assertion`)

// HideCredentials replaces the values in a request that may be credentials. It hides the values of credential headers.
// It also hides the query values in the request's URL, and in every header whose value is a URL.
func HideCredentials(request *v1.EventRequest) {
	request.URL = hideQuery(request.URL)
	for name, values := range request.Header {
		if name == "X-Stoke-Token" {
			continue // This header holds only the name of a token.
		}
		for i, value := range values {
			switch {
			case credentialHeader.MatchString(name):
				values[i] = hiddenValue
			case strings.HasPrefix(value, "/"), strings.Contains(value, "://"):
				values[i] = hideQuery(value)
			}
		}
	}
}

// hideQuery hides the value of each parameter in a URL's query, and keeps the parameter's name.
// It hides the whole of a parameter that has no value, because the name may then be a credential, such as a key in base64.
func hideQuery(url string) string {
	path, query, _ := strings.Cut(url, "?")
	if query == "" {
		return url
	}
	parameters := strings.Split(query, "&")
	for i, parameter := range parameters {
		name, value, _ := strings.Cut(parameter, "=")
		hasValue := strings.Trim(value, "=") != ""
		if hasValue {
			parameters[i] = name + "=" + hiddenValue
		} else {
			parameters[i] = hiddenValue
		}
	}
	return path + "?" + strings.Join(parameters, "&")
}
