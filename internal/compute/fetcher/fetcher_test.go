package fetcher_test

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/stokefn/stoke/internal/compute/fetcher"
	"github.com/stokefn/stoke/internal/compute/launch"
	"github.com/stokefn/stoke/internal/stoketest"
	"github.com/stokefn/stoke/internal/storage/blob"
)

// newFetcher starts a fake runtime that serves the given handler, and returns a fetcher for that runtime.
func (f *fixture) newFetcher(runtime http.HandlerFunc) *fetcher.Fetcher {
	server := httptest.NewServer(runtime)
	f.t.Cleanup(server.Close)
	return fetcher.New("tcp", server.Listener.Addr().String(), f.Cache)
}

func load(ctx context.Context, f *fetcher.Fetcher, request fetcher.LoadRequest) error {
	_, err := f.Load(ctx, request)
	return err
}

func TestLoadSpeaksEachVersionOfTheProtocol(t *testing.T) {
	f := newFixture(t, 0)
	for protocol, want := range map[int]map[string]any{
		1: {"request": "POST /specialize"},
		3: {
			"request":          "POST /v2/specialize",
			"filepath":         "/placed",
			"functionName":     "a.main",
			"url":              "",
			"envVersion":       3.0,
			"FunctionMetadata": map[string]any{"name": "f", "namespace": "", "uid": ""},
			"filename":         "a.py",
		},
	} {
		requests := make(chan map[string]any, 1)
		loader := f.newFetcher(func(_ http.ResponseWriter, r *http.Request) {
			got := map[string]any{"request": r.Method + " " + r.URL.Path}
			_ = json.NewDecoder(r.Body).Decode(&got)
			requests <- got
		})
		stoketest.Must(t, load(t.Context(), loader, fetcher.LoadRequest{
			Code:      f.put("code"),
			Protocol:  protocol,
			Flags:     launch.Flags{Entry: "a.main"},
			Function:  fetcher.Function{Name: "f"},
			Filename:  "a.py",
			Variables: map[string]string{"A": "b"},
			Place: func(path string) (string, error) {
				wantFile(t, path, "code")
				return "/placed", nil
			},
		}))
		if diff := cmp.Diff(want, <-requests); diff != "" {
			t.Error(diff)
		}
		f.wantCached(1)
		loader.Close()
		f.wantCached(0)
	}
}

func TestASecondClaimIsRefused(t *testing.T) {
	f := newFixture(t, 0)
	request := fetcher.LoadRequest{Code: f.put("code"), Protocol: 3}
	for name, claim := range map[string]func(*fetcher.Fetcher) bool{
		"a load": func(a *fetcher.Fetcher) bool { return load(t.Context(), a, request) == nil },
		"a failed load": func(a *fetcher.Fetcher) bool {
			return errors.Is(load(t.Context(), a, fetcher.LoadRequest{}), blob.ErrNotFound)
		},
		"Close": func(a *fetcher.Fetcher) bool {
			a.Close()
			return true
		},
	} {
		var requests atomic.Int32
		loader := f.newFetcher(func(http.ResponseWriter, *http.Request) { requests.Add(1) })
		if !claim(loader) {
			t.Fatalf("%s did not have the expected result", name)
		}
		requests.Store(0)
		if err := load(t.Context(), loader, request); !errors.Is(err, fetcher.ErrClaimed) || requests.Load() > 0 {
			t.Errorf("after %s: got %v and %d requests, want ErrClaimed and none", name, err, requests.Load())
		}
	}
}

func TestLoadFailuresHaveDistinctErrors(t *testing.T) {
	f := newFixture(t, 0)
	request := fetcher.LoadRequest{Code: f.put("code"), Protocol: 3}
	for want, runtime := range map[string]http.HandlerFunc{
		"a.js:1: bad syntax": func(w http.ResponseWriter, _ *http.Request) {
			http.Error(w, "a.js:1: bad syntax", http.StatusBadRequest)
		},
		"the runtime answered 404 Not Found": func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusNotFound) },
	} {
		err := load(t.Context(), f.newFetcher(runtime), request)
		if refused, ok := errors.AsType[*fetcher.RefusedError](err); !ok || refused.Message != want {
			t.Errorf("got %v, want the refusal %q", err, want)
		}
	}

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	stuck := f.newFetcher(func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		cancel()
		<-r.Context().Done()
	})
	absent := fetcher.New("unix", filepath.Join(t.TempDir(), "s"), f.Cache)
	crashed := f.newFetcher(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	for name, tc := range map[string]struct{ got, want error }{
		"absent":  {load(t.Context(), absent, request), fetcher.ErrUnreachable},
		"crashed": {load(t.Context(), crashed, request), fetcher.ErrHungUp},
		"stuck":   {load(ctx, stuck, request), fetcher.ErrHungUp},
	} {
		if !errors.Is(tc.got, tc.want) {
			t.Errorf("%s: got %v, want %v", name, tc.got, tc.want)
		}
	}
}

func TestARuntimeCanAskForAPlanAndReplaceItself(t *testing.T) {
	f := newFixture(t, 0)
	var hadPlan []bool
	loader := f.newFetcher(func(w http.ResponseWriter, r *http.Request) {
		var fields map[string]any
		_ = json.NewDecoder(r.Body).Decode(&fields)
		hadPlan = append(hadPlan, fields["plan"] != nil)
		switch len(hadPlan) {
		case 1:
			http.Error(w, "node", http.StatusPreconditionRequired)
		case 2:
			w.WriteHeader(http.StatusTemporaryRedirect)
		}
	})
	report, err := loader.Load(t.Context(), fetcher.LoadRequest{Code: f.put("code"), Protocol: 3, Flags: launch.Flags{Command: "serve"}})
	stoketest.Must(t, err)
	stoketest.Equal(t, "which requests had a plan", hadPlan, []bool{false, true, true})
	stoketest.Equal(t, "the report", report.Runs, `the command "serve" (from --command)`)
}

func TestAnotherRuntimeCannotIgnoreACommand(t *testing.T) {
	f := newFixture(t, 0)
	loader := f.newFetcher(func(http.ResponseWriter, *http.Request) {})
	err := load(t.Context(), loader, fetcher.LoadRequest{Code: f.put("code"), Protocol: 3, Flags: launch.Flags{Command: "serve"}})
	if _, isRefused := errors.AsType[*fetcher.RefusedError](err); !isRefused {
		t.Errorf("got %v, want a refusal", err)
	}
}
