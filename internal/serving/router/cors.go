package router

import (
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	v1 "github.com/stokefn/stoke/api/v1"
)

// preflightMethod returns the method that a CORS preflight asks about, if r is one.
func preflightMethod(r *http.Request) string {
	if r.Method != http.MethodOptions || r.Header.Get("Origin") == "" {
		return ""
	}
	return r.Header.Get("Access-Control-Request-Method")
}

func listed(list []string, item string) bool {
	return slices.ContainsFunc(list, func(entry string) bool { return entry == "*" || strings.EqualFold(entry, item) })
}

// allowOrigin lets the request's origin read the response, if it is allowed to.
func allowOrigin(w http.ResponseWriter, r *http.Request, cors *v1.CORSConfig) {
	h, origin := w.Header(), r.Header.Get("Origin")
	h.Add("Vary", "Origin")
	if origin == "" || !listed(cors.AllowOrigins, origin) {
		return
	}
	if slices.Contains(cors.AllowOrigins, "*") {
		origin = "*"
	}
	h.Set("Access-Control-Allow-Origin", origin)
	if cors.AllowCredentials {
		h.Set("Access-Control-Allow-Credentials", "true")
	}
	if len(cors.ExposeHeaders) > 0 {
		h.Set("Access-Control-Expose-Headers", strings.Join(cors.ExposeHeaders, ", "))
	}
}

// answerPreflight answers for a route that takes the method asked about.
func answerPreflight(w http.ResponseWriter, r *http.Request, rt *route) {
	h, cors := w.Header(), rt.spec.CORS
	if !listed(cors.AllowOrigins, r.Header.Get("Origin")) {
		h.Add("Vary", "Origin")
		w.WriteHeader(http.StatusForbidden)
		return
	}
	allowOrigin(w, r, cors)
	h.Add("Vary", "Access-Control-Request-Method, Access-Control-Request-Headers")

	// Browsers take * literally when there are credentials, so it is answered
	// with what was asked for.
	methods, headers := strings.Join(cors.AllowMethods, ", "), strings.Join(cors.AllowHeaders, ", ")
	if methods == "" || slices.Contains(cors.AllowMethods, "*") {
		methods = preflightMethod(r)
	}
	if slices.Contains(cors.AllowHeaders, "*") {
		headers = strings.Join(r.Header["Access-Control-Request-Headers"], ", ")
	}
	h.Set("Access-Control-Allow-Methods", strings.ToUpper(methods))
	if headers != "" {
		h.Set("Access-Control-Allow-Headers", headers)
	}
	if age, err := time.ParseDuration(cors.MaxAge); err == nil {
		h.Set("Access-Control-Max-Age", strconv.Itoa(int(age.Seconds())))
	}
	w.WriteHeader(http.StatusNoContent)
}
