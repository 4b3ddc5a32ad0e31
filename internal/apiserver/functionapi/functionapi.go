// Package functionapi is the HTTP API through which functions use keyed state, publish messages and start workflows.
// docs/function-api.md describes it.
//
// It runs in the leader. Functions reach it through the internal router, which passes it these paths:
//
//	/v1/state...                      from anyone; the request has the function's own token
//	/v1/topics/NAMESPACE/TOPIC        only from a caller that has shown the namespace's token
//	/v1/runs/NAMESPACE...             likewise
//
// The handlers run on the router's fast path, so they keep no part of a request after they return.
package functionapi

import (
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"syscall"
	"time"

	"golang.org/x/time/rate"

	"github.com/stokefn/stoke/internal/events/mq"
	"github.com/stokefn/stoke/internal/events/workflow"
	"github.com/stokefn/stoke/internal/limit"
	"github.com/stokefn/stoke/internal/resource/keyspace"
	"github.com/stokefn/stoke/internal/serving/router"
)

// bodyTimeout is how long a function may take to send a request's body.
const bodyTimeout = time.Minute

// An API is an http.Handler.
type API struct {
	keyspaces *keyspace.Registry
	topics    *mq.Controller
	workflows *workflow.Engine
	limits    limit.Set
	log       *slog.Logger
	// logLimiter limits the rate of warnings, since an outage of the database fails every request.
	logLimiter rate.Sometimes
}

// New returns the API.
func New(keyspaces *keyspace.Registry, topics *mq.Controller, workflows *workflow.Engine, limits limit.Set, log *slog.Logger) *API {
	return &API{keyspaces: keyspaces, topics: topics, workflows: workflows, limits: limits, log: log, logLimiter: rate.Sometimes{Interval: 10 * time.Second}}
}

func (a *API) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	// The path is used as it was sent. Cleaning it would change keys such as "..".
	path, _, _ := strings.Cut(r.RequestURI, "?")
	if namespaceAndTopic, isTopic := strings.CutPrefix(path, router.TopicsPath+"/"); isTopic {
		a.serveTopic(w, r, namespaceAndTopic)
		return
	}
	if namespaceAndRun, isRun := strings.CutPrefix(path, router.RunsPath+"/"); isRun {
		a.serveRuns(w, r, namespaceAndRun)
		return
	}
	a.serveState(w, r, strings.TrimPrefix(path, router.StatePath))
}

// readBody reads a request's body, or its first maxBytes+1 bytes if it is longer than maxBytes.
func readBody(w http.ResponseWriter, r *http.Request, maxBytes int64) ([]byte, error) {
	client := http.NewResponseController(w)
	_ = client.SetReadDeadline(time.Now().Add(bodyTimeout))
	defer func() { _ = client.SetReadDeadline(time.Time{}) }()
	return io.ReadAll(io.LimitReader(r.Body, maxBytes+1))
}

func writeJSON(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // The function may have disconnected.
}

// describeOutage logs an error of the database, and returns what a function is told. The error itself names the server's paths or hosts.
func (a *API) describeOutage(r *http.Request, err error) string {
	if r.Context().Err() == nil {
		a.logLimiter.Do(func() { a.log.Warn("the database has failed a function's request", "error", err) })
	}
	if errors.Is(err, syscall.ENOSPC) {
		return "the database's disk is full"
	}
	return "the database is unavailable"
}
