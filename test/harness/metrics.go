package harness

import (
	"net/http"
	"testing"

	"github.com/stokefn/stoke/internal/stoketest"
)

// ScrapeMetrics requests the API's /metrics with a token.
func ScrapeMetrics(t *testing.T, stoke *stoketest.Platform, token string) stoketest.Response {
	req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, stoke.API+"/metrics", nil)
	stoketest.Must(t, err)
	req.Header.Set("Authorization", "Bearer "+token)
	return stoke.Do(req)
}
