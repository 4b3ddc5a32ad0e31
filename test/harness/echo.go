package harness

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"

	"github.com/stokefn/stoke/internal/stoketest"
)

// Echo is a Node function that responds with a JSON description of the request that it received.
const Echo = `module.exports = async ({ request: r }) => ({ body: { method: r.method, url: r.url, headers: r.headersDistinct, params: r.params } });`

// An EchoedRequest is a request as the [Echo] function received it.
type EchoedRequest struct {
	Method, URL string
	Headers     map[string][]string
	Params      map[string]string
}

// Header returns the values of a header, joined by "|". The name must be in lower case.
func (m EchoedRequest) Header(name string) string { return strings.Join(m.Headers[name], "|") }

// ParseEcho decodes a response from the [Echo] function. It ends the test unless the status is 200.
func ParseEcho(t *testing.T, answer stoketest.Response) (request EchoedRequest) {
	t.Helper()
	stoketest.Must(t, json.Unmarshal([]byte(answer.Expect(t, http.StatusOK, "").Body), &request))
	return request
}
