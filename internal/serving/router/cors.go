package router

import (
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	v1 "github.com/stokefn/stoke/api/v1"
)

// preflightMethod returns the method that a CORS preflight request asks about. It returns "" if r is not a preflight request.
func preflightMethod(r *http.Request) string {
	if r.Method != http.MethodOptions || r.Header.Get("Origin") == "" {
		return ""
	}
	return r.Header.Get("Access-Control-Request-Method")
}

// allowsOrigin reports whether CORS settings list an origin, ignoring case, or list the wildcard.
func allowsOrigin(cors *v1.CORSConfig, origin string) bool {
	return slices.ContainsFunc(cors.AllowOrigins, func(allowed string) bool { return allowed == "*" || strings.EqualFold(allowed, origin) })
}

// setCORSHeaders sets the headers that let the request's origin read the response. If the origin is not allowed, it sets only Vary.
func setCORSHeaders(w http.ResponseWriter, r *http.Request, cors *v1.CORSConfig) {
	header := w.Header()
	header.Add("Vary", "Origin")
	origin := r.Header.Get("Origin")
	if origin == "" || !allowsOrigin(cors, origin) {
		return
	}
	if slices.Contains(cors.AllowOrigins, "*") {
		origin = "*"
	}
	header.Set("Access-Control-Allow-Origin", origin)
	if cors.AllowCredentials {
		header.Set("Access-Control-Allow-Credentials", "true")
	}
	if len(cors.ExposeHeaders) > 0 {
		header.Set("Access-Control-Expose-Headers", strings.Join(cors.ExposeHeaders, ", "))
	}
}

// answerPreflight answers a CORS preflight request. The caller has checked that the route allows the method that the request asks about.
func answerPreflight(w http.ResponseWriter, r *http.Request, cors *v1.CORSConfig) {
	header := w.Header()
	if !allowsOrigin(cors, r.Header.Get("Origin")) {
		header.Add("Vary", "Origin")
		w.WriteHeader(http.StatusForbidden)
		return
	}
	setCORSHeaders(w, r, cors)
	header.Add("Vary", "Access-Control-Request-Method, Access-Control-Request-Headers")

	// In a request with credentials, browsers do not treat * as a wildcard.
	// So the response replaces a * with the method or the headers that the preflight asked about.
	allowedMethods := strings.Join(cors.AllowMethods, ", ")
	if allowedMethods == "" || slices.Contains(cors.AllowMethods, "*") {
		allowedMethods = preflightMethod(r)
	}
	allowedHeaders := strings.Join(cors.AllowHeaders, ", ")
	if slices.Contains(cors.AllowHeaders, "*") {
		allowedHeaders = strings.Join(r.Header["Access-Control-Request-Headers"], ", ")
	}
	header.Set("Access-Control-Allow-Methods", strings.ToUpper(allowedMethods))
	if allowedHeaders != "" {
		header.Set("Access-Control-Allow-Headers", allowedHeaders)
	}
	if maxAge, err := time.ParseDuration(cors.MaxAge); err == nil {
		header.Set("Access-Control-Max-Age", strconv.Itoa(int(maxAge.Seconds())))
	}
	w.WriteHeader(http.StatusNoContent)
}
