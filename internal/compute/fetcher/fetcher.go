// Package fetcher puts a function's code into a runtime: it fetches the
// archive, verifies and unpacks it, and speaks Fission's runtime protocol.
package fetcher

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/stokefn/stoke/internal/storage/archive"
)

// Errors that say nothing about the function: another runtime may do.
var (
	ErrClaimed     = errors.New("the runtime already has a function")
	ErrUnreachable = errors.New("the runtime does not accept connections")
)

// ErrHungUp says that the runtime took a load request and did not answer.
var ErrHungUp = errors.New("the runtime hung up")

// A RefusedError is a runtime's own account of why it could not load the code.
type RefusedError struct{ Message string }

func (e *RefusedError) Error() string { return e.Message }

// An Order is a function to load.
type Order struct {
	Code Code
	// Protocol is the environment's version.
	Protocol int
	Entry    string
	Function Function
	// BuiltIn is set for Stoke's own runtimes, which alone understand Filename and Variables.
	BuiltIn   bool
	Filename  string
	Variables map[string]string
	// Place, if set, is given the path of the unpacked code and returns the
	// path at which the runtime finds it.
	Place func(path string) (string, error) `json:"-"`
}

// Function is the metadata of a function that runtimes are given.
type Function struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	UID       string `json:"uid"`
}

// A Fetcher attends one runtime.
type Fetcher struct {
	network, address string
	cache            *Cache

	mu      sync.Mutex
	claimed bool
	release func()
}

// New returns a fetcher for the runtime at an address. It must be closed.
func New(network, address string, cache *Cache) *Fetcher {
	return &Fetcher{network: network, address: address, cache: cache}
}

// AwaitListening returns once the runtime accepts connections. It asks for no
// path, since not every runtime has /healthz.
func (f *Fetcher) AwaitListening(ctx context.Context) error {
	for pause := time.Millisecond; ; pause = min(2*pause, 20*time.Millisecond) {
		conn, err := new(net.Dialer).DialContext(ctx, f.network, f.address)
		if err == nil {
			return conn.Close()
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// Rehearse returns once one of Stoke's own runtimes answers, and has loaded and called a sample
// function. Interpreters compile lazily, and this way the first caller does not wait for it.
// That is left out once a caller is waiting already.
func (f *Fetcher) Rehearse(ctx context.Context, urgent func() bool) error {
	err := f.call(ctx, http.MethodGet, "/healthz", nil)
	for i := 0; i < 3 && err == nil && !urgent(); i++ {
		if err = f.call(ctx, http.MethodPost, "/rehearse", []byte("{}")); err == nil {
			err = f.call(ctx, http.MethodGet, "/rehearse", nil)
		}
	}
	return err
}

// Load makes the runtime an instance of a function. Only the first call does:
// a runtime that was given one function's code never gets another's.
func (f *Fetcher) Load(ctx context.Context, o Order) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.claimed {
		return ErrClaimed
	}
	f.claimed = true

	path, release, err := f.cache.Acquire(ctx, o.Code)
	if err != nil {
		return err
	}
	f.release = release
	if err = f.specialize(ctx, o, path); errors.Is(err, ErrHungUp) || errors.As(err, new(*RefusedError)) {
		f.cache.Doubt(o.Code)
	}
	return err
}

func (f *Fetcher) specialize(ctx context.Context, o Order, path string) (err error) {
	var folder string
	if o.BuiltIn {
		folder = enclosing(path, o.Entry)
	}
	if o.Place != nil {
		if path, err = o.Place(path); err != nil {
			return err
		}
	}
	if o.Protocol == 1 {
		return f.call(ctx, http.MethodPost, "/specialize", nil)
	}
	body, err := json.Marshal(map[string]any{
		"filepath":         filepath.Join(path, folder),
		"functionName":     o.Entry,
		"url":              "",
		"FunctionMetadata": o.Function,
		"envVersion":       o.Protocol,
		"filename":         o.Filename,
		"variables":        o.Variables,
	})
	if err != nil {
		return err
	}
	return f.call(ctx, http.MethodPost, "/v2/specialize", body)
}

// enclosing returns the one folder that all the code is in, unless the entry point counts from above it.
func enclosing(dir, entry string) string {
	folder := archive.Enclosing(dir)
	if strings.HasPrefix(entry, folder+".") || strings.HasPrefix(strings.TrimPrefix(entry, "./"), folder+"/") || strings.HasPrefix(entry, folder+":") {
		// The entry point may mean a namesake inside, as in shop/shop.py.
		inside, _ := os.ReadDir(filepath.Join(dir, folder))
		if !slices.ContainsFunc(inside, func(e fs.DirEntry) bool { return strings.TrimSuffix(e.Name(), filepath.Ext(e.Name())) == folder }) {
			return ""
		}
	}
	return folder
}

// Close lets go of the code, once the runtime has ended.
func (f *Fetcher) Close() {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.release != nil {
		f.release()
	}
	f.claimed, f.release = true, nil
}

// call makes one request on a connection of its own, so that a runtime that
// died beforehand is told apart from one that the code killed.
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
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	if err := req.Write(conn); err != nil {
		return fmt.Errorf("%w: %w", ErrUnreachable, err)
	}
	resp, err := http.ReadResponse(bufio.NewReader(io.LimitReader(conn, 16<<10)), req)
	if err != nil {
		return fmt.Errorf("%w: %w", ErrHungUp, err)
	}
	defer resp.Body.Close()
	if resp.StatusCode < http.StatusMultipleChoices {
		return nil
	}
	text, _ := io.ReadAll(resp.Body) // part of an explanation is better than none
	if message := strings.TrimSpace(string(text)); message != "" {
		return &RefusedError{message}
	}
	return &RefusedError{"the runtime answered " + resp.Status}
}
