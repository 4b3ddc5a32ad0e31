package apiserver

import (
	"cmp"
	"fmt"
	"net/http"
	"strconv"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/stokefn/stoke/internal/observe/metrics"
	"github.com/stokefn/stoke/internal/resource/store"
)

// objectKey returns the namespace and the name in a request's path.
func objectKey(r *http.Request) store.Key {
	return store.Key{Namespace: r.PathValue("namespace"), Name: r.PathValue("name")}
}

// isQueryFlagSet reports whether a query parameter is "true" or "1".
func isQueryFlagSet(r *http.Request, name string) bool {
	value := r.URL.Query().Get(name)
	return value == "true" || value == "1"
}

// countParameter parses a query parameter that must be between 1 and maxCount.
// It returns defaultCount if the parameter is absent.
func countParameter(r *http.Request, name string, defaultCount, maxCount int) (int, error) {
	text := r.URL.Query().Get(name)
	if text == "" {
		return defaultCount, nil
	}
	count, err := strconv.Atoi(text)
	if err != nil || count < 1 || count > maxCount {
		return 0, apierrors.NewBadRequest(fmt.Sprintf("the parameter %s must be between 1 and %d, not %s", name, maxCount, text))
	}
	return count, nil
}

// windowParameter parses a query parameter that is a duration of at most [metrics.MaxWindow].
// It returns 0 if the parameter is absent.
func windowParameter(r *http.Request, name string) (time.Duration, error) {
	text := cmp.Or(r.URL.Query().Get(name), "0")
	duration, err := time.ParseDuration(text)
	if err != nil || duration < 0 || duration > metrics.MaxWindow {
		return 0, apierrors.NewBadRequest(fmt.Sprintf("the parameter %s must be a duration such as 15m, of up to 24h, not %q", name, text))
	}
	return duration, nil
}
