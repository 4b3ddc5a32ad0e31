package console

import (
	"context"
	"net/http"
	"net/url"
	"strconv"
	"time"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/client"
)

// A pageRequest is one request from a signed-in browser, for a page or for an action.
// Templates use its exported fields and methods.
type pageRequest struct {
	w   http.ResponseWriter
	r   *http.Request
	ctx context.Context
	// api calls the API with the signed-in user's token.
	api *client.Client
	// timeZone is the browser's time zone.
	timeZone *time.Location

	// Server describes the server and the signed-in user's token.
	Server v1.ServerInfo
	Query  url.Values
}

// A pageHandler handles a request from a signed-in browser. If it returns an error, the caller writes the error response.
type pageHandler func(*pageRequest) error

// newPageRequest returns a pageRequest that calls the API with token. It returns an error if the API rejects the token.
func (c *console) newPageRequest(w http.ResponseWriter, r *http.Request, token string) (*pageRequest, error) {
	api, err := client.New(client.Config{
		Server:    "http://" + r.Host,
		Token:     token,
		Transport: inProcessTransport{handler: c.api, browserRequest: r},
	})
	if err != nil {
		return nil, err
	}
	req := &pageRequest{
		w:        w,
		r:        r,
		ctx:      r.Context(),
		api:      api,
		timeZone: browserTimeZone(r),
		Query:    r.URL.Query(),
	}
	req.Server, err = api.Info(req.ctx)
	return req, err
}

// browserTimeZone returns the time zone in the X-Utc-Offset header, which the console's script sends.
// It returns UTC if the header is missing or is not a number.
func browserTimeZone(r *http.Request) *time.Location {
	const minutesPerDay = 24 * 60
	offsetMinutes, _ := strconv.Atoi(r.Header.Get("X-Utc-Offset"))
	return time.FixedZone("", offsetMinutes%minutesPerDay*60)
}

// functionInPath returns the namespace and the name of the function in the request's URL path.
func (req *pageRequest) functionInPath() (namespace, name string) {
	return req.r.PathValue("namespace"), req.r.PathValue("name")
}

// CanWrite reports whether the user's token has full access. Templates use it to hide actions that would fail.
// The access check itself is done by the API.
func (req *pageRequest) CanWrite() bool {
	return req.Server.Token.Access == v1.AccessFull
}

// FormatTime formats t in the browser's time zone.
func (req *pageRequest) FormatTime(layout string, t time.Time) string {
	return t.In(req.timeZone).Format(layout)
}

// URLWith returns the current page's URL with some query parameters changed. The arguments alternate between
// a parameter's name and its new value. An empty value removes the parameter.
func (req *pageRequest) URLWith(namesAndValues ...string) string {
	query := req.r.URL.Query()
	for i := 0; i+1 < len(namesAndValues); i += 2 {
		name, value := namesAndValues[i], namesAndValues[i+1]
		if value == "" {
			query.Del(name)
		} else {
			query.Set(name, value)
		}
	}
	changed := url.URL{Path: req.r.URL.Path, RawQuery: query.Encode()}
	return changed.String()
}

// listObjects returns the objects of type T in a namespace.
func listObjects[T v1.Object](req *pageRequest, namespace string) ([]T, error) {
	list, err := client.In[T](req.api, namespace).List(req.ctx, client.ListOptions{})
	return list.Items, err
}
