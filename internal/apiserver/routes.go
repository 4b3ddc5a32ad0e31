package apiserver

import (
	"net/http"
	"net/url"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/kind"
)

func (a *API) getRouteURL(w http.ResponseWriter, r *http.Request) error {
	route, err := a.Store.Get(r.Context(), kind.HTTPTrigger, objectKey(r))
	if err != nil {
		return err
	}
	writeJSON(w, http.StatusOK, map[string]string{"url": routeURL(a.Info.Router, route.(*v1.HTTPTrigger))})
	return nil
}

// routeURL returns the URL at which a route answers. A route with a host uses that host, with the router's scheme and port.
func routeURL(routerURL string, route *v1.HTTPTrigger) string {
	path := kind.Source(route)
	router, err := url.Parse(routerURL)
	if err != nil || route.Spec.Host == "" {
		return routerURL + path
	}
	host := url.URL{Host: route.Spec.Host}
	if host.Port() == "" && router.Port() != "" {
		host.Host += ":" + router.Port()
	}
	return router.Scheme + "://" + host.Host + path
}
