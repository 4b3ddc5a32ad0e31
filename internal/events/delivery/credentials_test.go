package delivery

import (
	"net/http"
	"testing"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/stoketest"
)

func TestCredentialsAreHiddenWhereverTheyAppear(t *testing.T) {
	request := &v1.EventRequest{URL: "/hook?key=s3cret&s3cret&czNjcmV0==", Header: http.Header{
		"Authorization":       {"Bearer s3cret"},
		"X-Api-Key":           {"s3cret", "s3cret"},
		"X-Hub-Signature-256": {"s3cret"},
		"X-Fission-Full-Url":  {"/f/hook?key=s3cret"},
		"Referer":             {"https://example.test/?t=s3cret"},
		"Content-Type":        {"text/plain"},
		"X-Stoke-Token":       {"ci"},
	}}
	HideCredentials(request)
	stoketest.Equal(t, "the request", request, &v1.EventRequest{URL: "/hook?key=(hidden)&(hidden)&(hidden)", Header: http.Header{
		"Authorization":       {"(hidden)"},
		"X-Api-Key":           {"(hidden)", "(hidden)"},
		"X-Hub-Signature-256": {"(hidden)"},
		"X-Fission-Full-Url":  {"/f/hook?key=(hidden)"},
		"Referer":             {"https://example.test/?t=(hidden)"},
		"Content-Type":        {"text/plain"},
		"X-Stoke-Token":       {"ci"},
	}})
}
