// Package fetcher loads a function's code into a runtime. It fetches, verifies and unpacks
// the code's archive, and then sends the runtime a load request in Fission's runtime protocol.
package fetcher

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/stokefn/stoke/internal/retry"
	"github.com/stokefn/stoke/internal/storage/archive"
)

// These errors are faults of the runtime and not of the function, so the load may succeed in another runtime.
var (
	ErrClaimed     = errors.New("the runtime already has a function")
	ErrUnreachable = errors.New("the runtime does not accept connections")
)

// ErrHungUp means that the runtime received a request, and the connection ended without a valid response.
var ErrHungUp = errors.New("the runtime hung up")

// A RefusedError holds the message with which a runtime explained why it could not load the code.
type RefusedError struct{ Message string }

func (e *RefusedError) Error() string { return e.Message }

const (
	// warmUpRounds is how many times a warm runtime loads and calls its sample function.
	warmUpRounds = 3
	// maxResponseBytes is how much of a runtime's response the fetcher reads.
	maxResponseBytes = 16 << 10
)

// A LoadRequest describes a function to load into a runtime.
type LoadRequest struct {
	Code Code
	// Protocol is the version of the runtime protocol, which is the version in the environment's spec.
	Protocol int
	// Entry is the function's entry point. It may be empty.
	Entry    string
	Function Function
	// BuiltIn is set if the runtime is one of Stoke's built-in runtimes. Other runtimes ignore Filename and Variables.
	BuiltIn bool
	// Filename is the original name of code that is a single file.
	Filename string
	// Variables are the function's environment variables.
	Variables map[string]string
	// Place, if set, makes the code visible to the runtime. It takes the code's path in the cache,
	// and returns the path at which the runtime finds the code.
	Place func(path string) (string, error) `json:"-"`
}

// Function holds the function's metadata, which is sent to the runtime in a load request.
type Function struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	UID       string `json:"uid"`
}

// A Fetcher loads code into one runtime.
type Fetcher struct {
	network, address string
	cache            *Cache

	mu          sync.Mutex
	isClaimed   bool
	releaseCode func()
}

// New returns a fetcher for the runtime at an address. The caller must close the fetcher.
func New(network, address string, cache *Cache) *Fetcher {
	return &Fetcher{network: network, address: address, cache: cache}
}

// AwaitListening waits until the runtime accepts connections. It sends no HTTP request, because not every runtime serves /healthz.
func (f *Fetcher) AwaitListening(ctx context.Context) error {
	backoff := retry.Backoff{First: time.Millisecond, Max: 20 * time.Millisecond}
	for {
		conn, err := new(net.Dialer).DialContext(ctx, f.network, f.address)
		if err == nil {
			return conn.Close()
		}
		if !backoff.Wait(ctx) {
			return ctx.Err()
		}
	}
}

// WarmUp waits until a built-in runtime responds, and then makes the runtime load and call a sample function.
// Interpreters compile lazily, so this saves the first real caller the time to compile the runtime's code.
// The sample function is skipped as soon as isCallerWaiting returns true.
func (f *Fetcher) WarmUp(ctx context.Context, isCallerWaiting func() bool) error {
	if err := f.call(ctx, http.MethodGet, "/healthz", nil); err != nil {
		return err
	}
	for range warmUpRounds {
		if isCallerWaiting() {
			return nil
		}
		if err := f.call(ctx, http.MethodPost, "/rehearse", []byte("{}")); err != nil {
			return err
		}
		if err := f.call(ctx, http.MethodGet, "/rehearse", nil); err != nil {
			return err
		}
	}
	return nil
}

// Load loads a function into the runtime. Every call after the first returns [ErrClaimed], even if the first call failed,
// because a runtime that has seen one function's code must never run another function.
func (f *Fetcher) Load(ctx context.Context, request LoadRequest) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.isClaimed {
		return ErrClaimed
	}
	f.isClaimed = true

	path, release, err := f.cache.Acquire(ctx, request.Code)
	if err != nil {
		return err
	}
	f.releaseCode = release
	err = f.specialize(ctx, request, path)
	if errors.Is(err, ErrHungUp) || errors.As(err, new(*RefusedError)) {
		f.cache.Invalidate(request.Code)
	}
	return err
}

// specialize sends the runtime the request to load the code that is cached at path.
func (f *Fetcher) specialize(ctx context.Context, request LoadRequest, path string) error {
	var folder string
	if request.BuiltIn {
		folder = rootFolder(path, request.Entry)
	}
	if request.Place != nil {
		placedPath, err := request.Place(path)
		if err != nil {
			return err
		}
		path = placedPath
	}
	if request.Protocol == 1 {
		return f.call(ctx, http.MethodPost, "/specialize", nil)
	}
	body, err := json.Marshal(map[string]any{
		"filepath":         filepath.Join(path, folder),
		"functionName":     request.Entry,
		"url":              "",
		"FunctionMetadata": request.Function,
		"envVersion":       request.Protocol,
		"filename":         request.Filename,
		"variables":        request.Variables,
	})
	if err != nil {
		return err
	}
	return f.call(ctx, http.MethodPost, "/v2/specialize", body)
}

// rootFolder returns the subfolder of dir that the runtime should treat as the root of the code, or "" for dir itself.
// If all the code is inside one folder, that folder is the root, unless the entry point already starts with the folder's name.
func rootFolder(dir, entry string) string {
	folder := archive.SingleFolder(dir)
	entryStartsWithFolder := strings.HasPrefix(entry, folder+".") ||
		strings.HasPrefix(entry, folder+":") ||
		strings.HasPrefix(strings.TrimPrefix(entry, "./"), folder+"/")
	if !entryStartsWithFolder {
		return folder
	}
	// The entry point may instead refer to a file that has the same name as the folder, as shop.main does in shop/shop.py.
	children, _ := os.ReadDir(filepath.Join(dir, folder))
	for _, child := range children {
		if strings.TrimSuffix(child.Name(), filepath.Ext(child.Name())) == folder {
			return folder
		}
	}
	return ""
}

// Close releases the cached code, so that the cache may evict it. Call Close after the runtime has exited.
func (f *Fetcher) Close() {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.releaseCode != nil {
		f.releaseCode()
	}
	f.isClaimed = true
	f.releaseCode = nil
}

// call sends one request to the runtime, on a new connection. A new connection distinguishes a runtime that
// was already dead ([ErrUnreachable]) from a runtime that died while it loaded the code ([ErrHungUp]).
func (f *Fetcher) call(ctx context.Context, method, path string, body []byte) error {
	req, err := http.NewRequestWithContext(ctx, method, "http://runtime"+path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	req.Close = true
	req.Header.Set("Content-Type", "application/json")

	conn, err := new(net.Dialer).DialContext(ctx, f.network, f.address)
	if err != nil {
		return fmt.Errorf("%w: %w", ErrUnreachable, err)
	}
	defer conn.Close()
	stopWatching := context.AfterFunc(ctx, func() { _ = conn.Close() })
	defer stopWatching()
	if err := req.Write(conn); err != nil {
		return fmt.Errorf("%w: %w", ErrUnreachable, err)
	}
	resp, err := http.ReadResponse(bufio.NewReader(io.LimitReader(conn, maxResponseBytes)), req)
	if err != nil {
		return fmt.Errorf("%w: %w", ErrHungUp, err)
	}
	defer resp.Body.Close()
	if resp.StatusCode < http.StatusMultipleChoices {
		return nil
	}
	text, _ := io.ReadAll(resp.Body) // if the read fails, a partial error message is still useful
	if message := strings.TrimSpace(string(text)); message != "" {
		return &RefusedError{message}
	}
	return &RefusedError{"the runtime answered " + resp.Status}
}
