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
	"sync/atomic"
	"time"

	"github.com/prometheus/procfs"

	"github.com/stokefn/stoke/internal/compute/fetcher"
	"github.com/stokefn/stoke/internal/storage/blob"
)

// Main runs a sidecar until ctx ends. It reads its [Config] from the environment variable named by [ConfigVariable].
func Main(ctx context.Context) error {
	var config Config
	if err := json.Unmarshal([]byte(os.Getenv(ConfigVariable)), &config); err != nil {
		return fmt.Errorf("read $%s, which Stoke sets in the pods that it creates: %w", ConfigVariable, err)
	}
	listener, err := net.Listen("tcp", fmt.Sprint(":", Port))
	if err != nil {
		return err
	}
	return Serve(ctx, listener, config, CodeDir)
}

// Serve handles the pool's requests on listener until ctx ends.
// It writes the function's code into codeDir, and the files of Secrets and ConfigMaps below the parent of codeDir.
func Serve(ctx context.Context, listener net.Listener, config Config, codeDir string) error {
	if config.Events != "" {
		eventServer := startEventServer(config.Events)
		defer eventServer.Close()
	}

	s := &sidecar{config: config, codeDir: codeDir}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /ready", s.handleReady)
	mux.HandleFunc("GET /state", s.handleState)
	mux.HandleFunc("POST /load", s.handleLoad)
	mux.HandleFunc("GET /background-work", s.handleBackgroundWork)
	// The error log is discarded because rejected TLS handshakes are normal: a router causes one each time it calls Confirm.
	server := &http.Server{Handler: mux, ReadHeaderTimeout: time.Minute, ErrorLog: log.New(io.Discard, "", 0)}
	stopWatching := context.AfterFunc(ctx, func() { _ = server.Close() })
	defer stopWatching()
	tlsListener := tls.NewListener(listener, config.Key.Server(config.Pool))
	if err := server.Serve(tlsListener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

// startEventServer starts a server that accepts and ignores the WebSocket notifications of Fission's runtimes.
// The notifications must succeed, but Stoke does not need them, because the router sees each WebSocket open and close.
func startEventServer(address string) *http.Server {
	mux := http.NewServeMux()
	mux.HandleFunc("/wsevent/", func(http.ResponseWriter, *http.Request) {})
	server := &http.Server{Addr: address, Handler: mux, ReadHeaderTimeout: time.Minute}
	// A failure to listen is ignored. If another container in the pod has taken the port, that container needs it more.
	go func() { _ = server.ListenAndServe() }()
	return server
}

type sidecar struct {
	config  Config
	codeDir string

	mu    sync.Mutex
	state State
	// loaded is the fetcher that has loaded the runtime, or nil.
	loaded atomic.Pointer[fetcher.Fetcher]
}

// handleReady responds once the runtime accepts connections. It first warms up a built-in runtime.
func (s *sidecar) handleReady(w http.ResponseWriter, r *http.Request) {
	runtime := fetcher.New("tcp", s.config.Runtime, nil)
	err := runtime.AwaitListening(r.Context())
	if err == nil && s.config.BuiltIn {
		// The warm-up is never skipped for a waiting caller, because it takes little time compared with starting a pod.
		err = runtime.WarmUp(r.Context(), func() bool { return false })
	}
	writeResult(w, err)
}

func (s *sidecar) handleState(w http.ResponseWriter, _ *http.Request) {
	s.mu.Lock()
	state := s.state
	s.mu.Unlock()
	state.CPU = otherProcessesCPU()
	_ = json.NewEncoder(w).Encode(state)
}

// otherProcessesCPU returns the CPU time that all visible processes except the sidecar have used, including their exited children.
func otherProcessesCPU() time.Duration {
	const ticksPerSecond = 100
	// If /proc cannot be read, the total is zero, and the pool scales only on the number of waiting requests.
	processes, _ := procfs.AllProcs()
	var total time.Duration
	for _, process := range processes {
		stat, err := process.Stat()
		if err != nil || process.PID == os.Getpid() {
			continue
		}
		ticks := int(stat.UTime+stat.STime) + stat.CUTime + stat.CSTime
		total += time.Duration(ticks) * time.Second / ticksPerSecond
	}
	return total
}

func (s *sidecar) handleLoad(w http.ResponseWriter, r *http.Request) {
	report, err := s.load(r.Context(), bufio.NewReader(r.Body))
	if err != nil {
		writeResult(w, err)
		return
	}
	_ = json.NewEncoder(w).Encode(report)
}

// handleBackgroundWork responds once the work that has outlasted the function's responses has ended.
func (s *sidecar) handleBackgroundWork(_ http.ResponseWriter, r *http.Request) {
	if loaded := s.loaded.Load(); loaded != nil {
		loaded.AwaitBackgroundWork(r.Context())
	}
}

// load reads the body of a load request, records its claim, and loads its archive into the runtime.
func (s *sidecar) load(ctx context.Context, body *bufio.Reader) (report fetcher.Report, err error) {
	line, err := body.ReadBytes('\n')
	if err != nil {
		return report, err
	}
	var header loadHeader
	if err := json.Unmarshal(line, &header); err != nil {
		return report, err
	}
	if err := s.recordClaim(header.Claim); err != nil {
		return report, err
	}
	if header.Request != nil {
		report, err = s.specialize(ctx, &header, body)
		if err != nil {
			return report, err
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.state.Loaded = true
	return report, nil
}

// recordClaim assigns the runtime to a function version. It returns [fetcher.ErrClaimed] if the runtime is already assigned.
func (s *sidecar) recordClaim(claim Claim) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.state.Claim != (Claim{}) {
		return fetcher.ErrClaimed
	}
	s.state.Claim = claim
	return nil
}

// specialize writes the function's Secrets and ConfigMaps, unpacks the archive into the shared volume, and sends the runtime a load request.
func (s *sidecar) specialize(ctx context.Context, header *loadHeader, archive io.Reader) (fetcher.Report, error) {
	if err := fetcher.WriteFiles(filepath.Dir(s.codeDir), header.Values); err != nil {
		return fetcher.Report{}, err
	}
	incomingDir := filepath.Join(s.codeDir, ".incoming")
	defer os.RemoveAll(incomingDir)
	source := streamSource{tempDir: incomingDir, stream: archive}
	cache, err := fetcher.OpenCache(incomingDir, source, header.limits())
	if err != nil {
		return fetcher.Report{}, err
	}
	request := *header.Request
	request.Place = func(cachedPath string) (string, error) {
		sharedPath := filepath.Join(s.codeDir, filepath.Base(cachedPath))
		if request.Protocol == 1 {
			sharedPath = filepath.Join(s.codeDir, "user")
		}
		return sharedPath, os.Rename(cachedPath, sharedPath)
	}
	runtime := fetcher.New("tcp", s.config.Runtime, cache)
	s.loaded.Store(runtime)
	return runtime.Load(ctx, request)
}

// A streamSource is a [fetcher.Source] for the single archive that is arriving in a load request.
// It copies the stream to a temporary file, because unpacking needs random access.
type streamSource struct {
	tempDir string
	stream  io.Reader
}

func (s streamSource) Open(_ context.Context, _, sum string) (blob.Reader, blob.Info, error) {
	file, err := os.CreateTemp(s.tempDir, "")
	if err != nil {
		return nil, blob.Info{}, err
	}
	size, err := io.Copy(file, s.stream)
	if err == nil {
		_, err = file.Seek(0, io.SeekStart)
	}
	if err != nil {
		return nil, blob.Info{}, errors.Join(err, file.Close())
	}
	return file, blob.Info{Sum: sum, Size: size}, nil
}

// writeResult sends err to the client as a remoteError. If err is nil, the response is an empty 200.
func writeResult(w http.ResponseWriter, err error) {
	if err != nil {
		w.WriteHeader(http.StatusUnprocessableEntity)
		_ = json.NewEncoder(w).Encode(newRemoteError(err))
	}
}
