package proxy_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stokefn/stoke/internal/failure"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/resource/store"
	"github.com/stokefn/stoke/internal/serving/proxy"
	"github.com/stokefn/stoke/internal/stoketest"
)

func (p *testProxy) send(ctx context.Context, request *proxy.Request) (*proxy.Response, error) {
	return p.Send(ctx, ctx, proxy.NewCall("default", kind.ParseCallee("f:1")), "id-1", request)
}

func TestAStoredRequestArrivesWholeAndItsResponseIsLimited(t *testing.T) {
	f := newFixture(t, 1, 1, func(w http.ResponseWriter, req *http.Request) {
		body, _ := io.ReadAll(req.Body)
		w.Header().Set("Seen", fmt.Sprint(req.Method, " ", req.URL, " ", req.Header["A"], " ", req.Header.Get(failure.RequestIDHeader)))
		w.WriteHeader(http.StatusCreated)
		_, _ = w.Write(body)
	})
	const limit = 100_000
	f.adjustProxy = func(p *proxy.Proxy) { p.Limits.AsyncBody.Max = limit }
	p := f.newProxy(time.Minute, 3)
	for _, size := range []int{0, limit, limit + 1} {
		request := &proxy.Request{Method: http.MethodPut, URL: "/a?b=c", Header: http.Header{"A": {"1", "2"}}, Body: []byte(strings.Repeat("x", size))}
		response, err := p.send(t.Context(), request)
		stoketest.Must(t, err)
		stoketest.Equal(t, "the status", response.Status, http.StatusCreated)
		stoketest.Equal(t, "what the function saw", response.Header.Get("Seen"), "PUT /a?b=c [1 2] id-1")
		stoketest.Equal(t, "the length of the response", len(response.Body), min(size, limit))
		stoketest.Equal(t, "whether the response is truncated", response.Truncated, size > limit)
	}
}

func TestAResponseThatBreaksOffFailsAStoredRequest(t *testing.T) {
	p := newFixture(t, 1, 1, func(w http.ResponseWriter, _ *http.Request) {
		_ = http.NewResponseController(w).Flush()
		panic(http.ErrAbortHandler)
	}).newProxy(time.Minute, 3)
	_, err := p.send(t.Context(), &proxy.Request{Method: http.MethodGet, URL: "/"})
	if failed, ok := errors.AsType[*failure.Error](err); !ok || failed.Kind != failure.InstanceDied {
		t.Errorf("the error is %v", err)
	}
}

func TestAResponseThatStallsIsATimeout(t *testing.T) {
	f := newFixture(t, 1, 1, func(w http.ResponseWriter, req *http.Request) {
		_ = http.NewResponseController(w).Flush()
		<-req.Context().Done()
	})
	version := f.view.Versions.Get(store.Key{Namespace: "default", Name: "f-v1"}).DeepCopy()
	version.Spec.Snapshot.FunctionTimeout = 1
	_, err := store.Write(t.Context(), f.view, store.Store.Update, version)
	stoketest.Must(t, err)
	_, err = f.newProxy(time.Minute, 3).send(t.Context(), &proxy.Request{Method: http.MethodGet, URL: "/"})
	if failed, ok := errors.AsType[*failure.Error](err); !ok || failed.Kind != failure.Timeout {
		t.Errorf("the error is %v", err)
	}
}

func TestAStoredRequestEndsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	p := newFixture(t, 1, 1, func(_ http.ResponseWriter, req *http.Request) {
		cancel()
		<-req.Context().Done()
	}).newProxy(time.Minute, 3)
	if _, err := p.send(ctx, &proxy.Request{Method: http.MethodGet, URL: "/"}); !errors.Is(err, context.Canceled) {
		t.Errorf("the error is %v", err)
	}
}
