//go:build go1.22

// Package host is the HTTP server inside a Go function's executable, and inside the runtimes that are written in Go.
//
// A build copies this package into the function's module, so the package may import only the standard library.
// The go1.22 build constraint lets each file use Go 1.22 even if the function's go.mod names an older version.
package host

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/signal"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

// These environment variables pass open sockets to a new process. Function executables that were built
// earlier and are still stored read them, so neither the variables nor the JSON form of [Handover] may change.
const (
	// ListenVariable holds the file descriptor of a socket that is already listening.
	ListenVariable = "STOKE_LISTEN_FD"
	// HandoverVariable holds a [Handover], as JSON.
	HandoverVariable = "STOKE_HANDOVER"
)

// A LoadRequest is the fetcher's request to load a function.
type LoadRequest struct {
	// Filepath is the file or directory that holds the code.
	Filepath string
	// FunctionName is the entry point. It may be empty.
	FunctionName string
	// Filename is the original name of code that is a single file.
	Filename string
	// Variables are the function's environment variables.
	Variables map[string]string
	// Plan says what to run, in the form of Stoke's runtimes.Plan. It is empty if the fetcher does not know that the runtime is Stoke's.
	Plan json.RawMessage `json:",omitempty"`

	// Conn is the connection on which the load request arrived.
	Conn net.Conn `json:"-"`
	// Listener is the listener that accepted Conn.
	Listener net.Listener `json:"-"`
}

// A Handover passes a load request from the program that read it to the executable that replaces that program.
type Handover struct {
	LoadRequest
	// FD is the file descriptor of the connection on which the fetcher is waiting for the response.
	FD int
}

// A Loader loads a function and returns the handler that serves it.
type Loader func(LoadRequest) (http.Handler, error)

// A PlanRequiredError is returned by a [Loader] that needs the request again, with a plan. Its text is the runtime's name.
type PlanRequiredError string

func (e PlanRequiredError) Error() string { return string(e) }

// A ProgramStopper is a handler that has started a program.
type ProgramStopper interface {
	// StopProgram asks the program to exit, and waits until it has.
	StopProgram()
}

// IsHandover reports whether this executable was started to take over a load request.
// Otherwise the executable is to run the func main of the function's own package.
func IsHandover() bool { return os.Getenv(HandoverVariable) != "" }

// A runtime serves the runtime protocol until a function is loaded, and then passes every request to the function.
type runtime struct {
	load      Loader
	listener  net.Listener
	isClaimed atomic.Bool
	function  atomic.Pointer[http.Handler]
	inFlight  sync.WaitGroup
}

// A connection is an accepted connection, with the ID of the goroutine that serves all its requests.
// The ID is cached because it is slow to look up.
type connection struct {
	net.Conn
	goroutineID string
}

type connectionKey struct{}

func withConnection(ctx context.Context, conn net.Conn) context.Context {
	return context.WithValue(ctx, connectionKey{}, &connection{Conn: conn})
}

func connectionOf(r *http.Request) *connection {
	return r.Context().Value(connectionKey{}).(*connection)
}

// Main serves Fission's runtime protocol until a function is loaded, and then serves the function until SIGTERM.
// It exits the process and does not return.
func Main(load Loader) {
	installStandardLogWriter()
	rt := &runtime{load: load}
	if err := rt.serve(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

func (rt *runtime) serve() error {
	signalled, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	defer stop()
	listener, err := listen()
	if err != nil {
		return err
	}
	rt.listener = listener
	if err := rt.completeHandover(takeVariable(HandoverVariable)); err != nil {
		return err
	}
	// This server needs no timeouts, because the router limits request sizes and durations, and closes idle connections.
	server := &http.Server{Handler: rt, MaxHeaderBytes: 2 << 20, ConnContext: withConnection}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(rt.listener) }()
	select {
	case err = <-failed:
	case <-signalled.Done():
		err = server.Shutdown(context.Background())
		if function := rt.function.Load(); function != nil {
			if stopper, ok := (*function).(ProgramStopper); ok {
				stopper.StopProgram()
			}
		}
		rt.inFlight.Wait() // Shutdown does not wait for the handlers of WebSockets
	}
	return err
}

// takeVariable returns an environment variable and unsets it, so that the function and its child processes do not see it.
func takeVariable(name string) string {
	value := os.Getenv(name)
	_ = os.Unsetenv(name)
	return value
}

// listen returns the inherited listener if there is one. Otherwise it listens on $PORT, or on port 8888 by default.
func listen() (net.Listener, error) {
	if fd, err := strconv.Atoi(takeVariable(ListenVariable)); err == nil {
		inherited := os.NewFile(uintptr(fd), "listener")
		defer inherited.Close()
		return net.FileListener(inherited)
	}
	if port := os.Getenv("PORT"); port != "" {
		return net.Listen("tcp", ":"+port)
	}
	return net.Listen("tcp", ":8888")
}

// completeHandover loads the function that a JSON-encoded [Handover] describes, and sends the result to the waiting fetcher.
// It does nothing if encoded is empty.
func (rt *runtime) completeHandover(encoded string) error {
	if encoded == "" {
		return nil
	}
	var handover Handover
	if err := json.Unmarshal([]byte(encoded), &handover); err != nil {
		return err
	}
	conn := os.NewFile(uintptr(handover.FD), "load")
	defer conn.Close()
	status, text := rt.specialize(handover.LoadRequest)
	_ = conn.SetWriteDeadline(time.Now().Add(time.Minute))
	_, err := fmt.Fprintf(conn, "HTTP/1.1 %d %s\r\nContent-Length: %d\r\nConnection: close\r\n\r\n%s", status, http.StatusText(status), len(text), text)
	return err
}

// specialize loads the function, and returns the status and body of the response to the load request.
// Every call after the first is refused, even if the first call failed.
func (rt *runtime) specialize(request LoadRequest) (status int, text string) {
	if rt.isClaimed.Swap(true) {
		return http.StatusConflict, "this runtime already has a function"
	}
	for name, value := range request.Variables {
		if err := os.Setenv(name, value); err != nil {
			return http.StatusInternalServerError, "cannot set the variable " + name
		}
	}
	request.Variables = nil
	function, err := rt.load(request)
	if errors.As(err, new(PlanRequiredError)) {
		rt.isClaimed.Store(false)
		return http.StatusPreconditionRequired, err.Error()
	}
	if err != nil {
		return http.StatusInternalServerError, err.Error()
	}
	rt.function.Store(&function)
	return http.StatusOK, ""
}

func (rt *runtime) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if function := rt.function.Load(); function != nil {
		rt.inFlight.Add(1)
		defer rt.inFlight.Done()
		invoke(*function, w, r)
		return
	}
	status, text := rt.handleProtocolRequest(r)
	w.WriteHeader(status)
	_, _ = io.WriteString(w, text)
}

// handleProtocolRequest handles a request that arrives before a function is loaded. It returns the response's status and body.
func (rt *runtime) handleProtocolRequest(r *http.Request) (status int, text string) {
	if r.URL.Path == "/healthz" || r.URL.Path == "/rehearse" {
		return http.StatusOK, ""
	}
	// On Kubernetes, other pods can reach this port, and they must not be able to load code.
	conn := connectionOf(r).Conn
	if peer, isTCP := conn.RemoteAddr().(*net.TCPAddr); isTCP && !peer.IP.IsLoopback() {
		return http.StatusForbidden, "only its own fetcher loads this runtime"
	}
	isLoadPath := r.URL.Path == "/specialize" || r.URL.Path == "/v2/specialize"
	if r.Method != http.MethodPost || !isLoadPath {
		return http.StatusServiceUnavailable, "this runtime has no function yet"
	}
	// Version 1 of the protocol sends no body, and always puts the code at this path.
	request := LoadRequest{Filepath: "/userfunc/user", Listener: rt.listener, Conn: conn}
	if err := json.NewDecoder(r.Body).Decode(&request); err != nil && !errors.Is(err, io.EOF) {
		return http.StatusBadRequest, err.Error()
	}
	return rt.specialize(request)
}
