package sidecar

import (
	"bufio"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/prometheus/procfs"

	"github.com/stokefn/stoke/internal/compute/fetcher"
	"github.com/stokefn/stoke/internal/storage/blob"
)

// Main runs a sidecar, as its variable configures it, until ctx ends.
func Main(ctx context.Context) error {
	var config Config
	if err := json.Unmarshal([]byte(os.Getenv(Variable)), &config); err != nil {
		return fmt.Errorf("read $%s, which Stoke sets in the pods that it makes: %w", Variable, err)
	}
	listener, err := net.Listen("tcp", fmt.Sprint(":", Port))
	if err != nil {
		return err
	}
	return Serve(ctx, listener, config, CodeDir)
}

// Serve attends a runtime that finds its code in dir, and its values beside that, until ctx ends.
func Serve(ctx context.Context, listener net.Listener, config Config, dir string) error {
	if config.Events != "" {
		// The router sees a WebSocket's life for itself, so these need only succeed.
		// If the port is taken, it is by something in the pod that has more use for it.
		events := http.NewServeMux()
		events.HandleFunc("/wsevent/", func(http.ResponseWriter, *http.Request) {})
		server := &http.Server{Addr: config.Events, Handler: events, ReadHeaderTimeout: time.Minute}
		defer server.Close()
		go func() { _ = server.ListenAndServe() }()
	}

	s := &sidecar{config: config, dir: dir}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /ready", s.ready)
	mux.HandleFunc("GET /state", s.report)
	mux.HandleFunc("POST /load", s.load)
	// Routers confirm who is here by a handshake that the sidecar then refuses: that is no news.
	server := &http.Server{Handler: mux, ReadHeaderTimeout: time.Minute, ErrorLog: log.New(io.Discard, "", 0)}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.Serve(tls.NewListener(listener, config.Key.Server(config.Pool))); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

type sidecar struct {
	config Config
	dir    string

	mu    sync.Mutex
	state State
}

// ready answers once the runtime does.
func (s *sidecar) ready(w http.ResponseWriter, r *http.Request) {
	f := fetcher.New("tcp", s.config.Runtime, nil)
	err := f.AwaitListening(r.Context())
	if err == nil && s.config.BuiltIn {
		err = f.Rehearse(r.Context(), func() bool { return false }) // it is brief beside the start of a pod
	}
	answer(w, err)
}

func (s *sidecar) report(w http.ResponseWriter, _ *http.Request) {
	s.mu.Lock()
	state := s.state
	s.mu.Unlock()
	processes, _ := procfs.AllProcs() // without them the pool scales on waiting requests alone
	for _, p := range processes {
		if stat, err := p.Stat(); err == nil && p.PID != os.Getpid() {
			const ticksPerSecond = 100
			state.CPU += time.Duration(int(stat.UTime+stat.STime)+stat.CUTime+stat.CSTime) * time.Second / ticksPerSecond
		}
	}
	_ = json.NewEncoder(w).Encode(state)
}

func (s *sidecar) load(w http.ResponseWriter, r *http.Request) {
	var l load
	body := bufio.NewReader(r.Body)
	line, err := body.ReadBytes('\n')
	if err == nil {
		err = json.Unmarshal(line, &l)
	}
	if err == nil {
		err = s.claim(l.Claim)
	}
	if err == nil && l.Order != nil {
		err = s.specialize(r.Context(), &l, body)
	}
	if err == nil {
		s.mu.Lock()
		s.state.Loaded = true
		s.mu.Unlock()
	}
	answer(w, err)
}

func (s *sidecar) claim(c Claim) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.state.Claim != (Claim{}) {
		return fetcher.ErrClaimed
	}
	s.state.Claim = c
	return nil
}

func (s *sidecar) specialize(ctx context.Context, l *load, archive io.Reader) error {
	if err := fetcher.WriteFiles(filepath.Dir(s.dir), l.Values); err != nil {
		return err
	}
	incoming := filepath.Join(s.dir, ".incoming")
	defer os.RemoveAll(incoming)
	cache, err := fetcher.OpenCache(incoming, spool{incoming, archive}, l.limits())
	if err != nil {
		return err
	}
	l.Order.Place = func(path string) (string, error) {
		place := filepath.Join(s.dir, filepath.Base(path))
		if l.Order.Protocol == 1 {
			place = filepath.Join(s.dir, "user")
		}
		return place, os.Rename(path, place)
	}
	return fetcher.New("tcp", s.config.Runtime, cache).Load(ctx, *l.Order)
}

// A spool is a [fetcher.Source] of the one archive that is being received.
type spool struct {
	dir  string
	from io.Reader
}

func (s spool) Open(_ context.Context, _, sum string) (blob.Reader, blob.Info, error) {
	f, err := os.CreateTemp(s.dir, "")
	if err != nil {
		return nil, blob.Info{}, err
	}
	size, err := io.Copy(f, s.from)
	if err == nil {
		_, err = f.Seek(0, io.SeekStart)
	}
	if err != nil {
		return nil, blob.Info{}, errors.Join(err, f.Close())
	}
	return f, blob.Info{Sum: sum, Size: size}, nil
}

func answer(w http.ResponseWriter, err error) {
	if err != nil {
		w.WriteHeader(http.StatusUnprocessableEntity)
		_ = json.NewEncoder(w).Encode(verdictOf(err))
	}
}
