package sidecar_test

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stokefn/stoke/internal/auth/peer"
	"github.com/stokefn/stoke/internal/compute/fetcher"
	"github.com/stokefn/stoke/internal/compute/fetcher/sidecar"
	"github.com/stokefn/stoke/internal/limit"
	"github.com/stokefn/stoke/internal/stoketest"
)

const code = "the code"

var poolKey, podKey = peer.NewKey(), peer.NewKey()

// A pod is a real sidecar with a fake runtime, which counts the load requests that it receives.
type pod struct {
	address, dir string
	loads        atomic.Int32
}

func startPod(t *testing.T) *pod {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	stoketest.Must(t, err)
	p := &pod{address: listener.Addr().String(), dir: t.TempDir()}
	runtime := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { p.loads.Add(1) }))
	t.Cleanup(runtime.Close)
	config := sidecar.Config{Key: podKey, Pool: poolKey.Public(), Runtime: runtime.Listener.Addr().String()}
	ended := make(chan error)
	go func() {
		ended <- sidecar.Serve(t.Context(), listener, config, p.dir)
	}()
	t.Cleanup(func() { stoketest.Must(t, <-ended) })
	return p
}

func (p *pod) load(ctx context.Context, clientKey peer.Key, content string) error {
	client := sidecar.NewClient(p.address, clientKey, podKey.Public())
	defer client.Close()
	request := &fetcher.LoadRequest{Code: fetcher.Code{Sum: fmt.Sprintf("%x", sha256.Sum256([]byte(code)))}, Protocol: 3}
	_, err := client.Load(ctx, sidecar.Claim{Name: "f-v1", UID: "1"}, request, nil, strings.NewReader(content), limit.Defaults())
	return err
}

func TestOnlyThePoolCanLoadAndOnlyOnce(t *testing.T) {
	p := startPod(t)
	if err := p.load(t.Context(), peer.NewKey(), code); !errors.Is(err, fetcher.ErrUnreachable) {
		t.Errorf("a client with an unknown key got %v", err)
	}
	stoketest.Must(t, p.load(t.Context(), poolKey, code))
	if err := p.load(t.Context(), poolKey, code); !errors.Is(err, fetcher.ErrClaimed) {
		t.Errorf("a second claim got %v", err)
	}
	placed, _ := os.ReadFile(filepath.Join(p.dir, "deployarchive"))
	if string(placed) != code || p.loads.Load() != 1 {
		t.Errorf("the runtime got %d loads, of %q", p.loads.Load(), placed)
	}
}

func TestCodeWithAnotherChecksumIsNotLoaded(t *testing.T) {
	p := startPod(t)
	err := p.load(t.Context(), poolKey, "other code")
	left, _ := os.ReadDir(p.dir)
	if !strings.Contains(fmt.Sprint(err), "checksum mismatch") || p.loads.Load() > 0 || len(left) > 0 {
		t.Errorf("got %v, with %d loads and the files %v", err, p.loads.Load(), left)
	}
}

func TestConfirmChecksTheSidecarsKeyWithoutACredential(t *testing.T) {
	p := startPod(t)
	stoketest.Must(t, sidecar.VerifyKey(t.Context(), p.address, podKey.Public()))
	if sidecar.VerifyKey(t.Context(), p.address, peer.NewKey().Public()) == nil {
		t.Error("Confirm accepted another pod's key")
	}
}
