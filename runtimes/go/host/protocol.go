//go:build go1.22

// Package host is the server in a Go function's executable, and in the runtimes that are
// written in Go. Builds copy it into the function's module, so it uses the standard library
// alone, and its build constraint lifts the language version of an older module.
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

// The variables by which a process is handed what is open already. Executables that
// users have stored read them, so they and [Handover] cannot change.
const (
	ListenVariable   = "STOKE_LISTEN_FD"
	HandoverVariable = "STOKE_HANDOVER"
)

// An Order is a request to load a function.
type Order struct {
	Filepath, FunctionName, Filename string
	Variables                        map[string]string

	// The order came over Conn, which Listener accepted.
	Conn     net.Conn     `json:"-"`
	Listener net.Listener `json:"-"`
}

// A Handover is an order that another program has read, and the descriptor on which it awaits an answer.
type Handover struct {
	Order
	FD int
}

// A Loader makes a function ready to serve.
type Loader func(Order) (http.Handler, error)

type runtime struct {
	load     Loader
	listener net.Listener
	claimed  atomic.Bool
	function atomic.Pointer[http.Handler]
	busy     sync.WaitGroup
}

// A connection's requests are all answered on one goroutine, which is slow to identify.
type connection struct {
	net.Conn
	goroutine string
}

type connKey struct{}

// Main speaks Fission's runtime protocol until it has a function, and then serves that
// until SIGTERM. It ends the process.
func Main(load Loader) {
	markStandardLog()
	if err := (&runtime{load: load}).serve(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

func (rt *runtime) serve() (err error) {
	stopping, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	defer stop()
	if rt.listener, err = listen(); err != nil {
		return err
	}
	if err := rt.takeOver(take(HandoverVariable)); err != nil {
		return err
	}
	// The router bounds sizes and times, and decides when a connection has been idle too long.
	server := &http.Server{Handler: rt, MaxHeaderBytes: 2 << 20, ConnContext: func(ctx context.Context, c net.Conn) context.Context {
		return context.WithValue(ctx, connKey{}, &connection{Conn: c})
	}}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(rt.listener) }()
	select {
	case err = <-failed:
	case <-stopping.Done():
		err = server.Shutdown(context.Background())
		rt.busy.Wait() // for WebSockets too
	}
	return err
}

// take returns a variable, and keeps it from the function and its children.
func take(name string) string {
	defer func() { _ = os.Unsetenv(name) }()
	return os.Getenv(name)
}

func listen() (net.Listener, error) {
	if fd, err := strconv.Atoi(take(ListenVariable)); err == nil {
		inherited := os.NewFile(uintptr(fd), "listener")
		defer inherited.Close()
		return net.FileListener(inherited)
	}
	if port := os.Getenv("PORT"); port != "" {
		return net.Listen("tcp", ":"+port)
	}
	return net.Listen("tcp", ":8888")
}

func (rt *runtime) takeOver(setting string) error {
	if setting == "" {
		return nil
	}
	var h Handover
	if err := json.Unmarshal([]byte(setting), &h); err != nil {
		return err
	}
	conn := os.NewFile(uintptr(h.FD), "load")
	defer conn.Close()
	status, text := rt.specialize(h.Order)
	_ = conn.SetWriteDeadline(time.Now().Add(time.Minute))
	_, err := fmt.Fprintf(conn, "HTTP/1.1 %d %s\r\nContent-Length: %d\r\nConnection: close\r\n\r\n%s", status, http.StatusText(status), len(text), text)
	return err
}

func (rt *runtime) specialize(order Order) (status int, text string) {
	if rt.claimed.Swap(true) {
		return http.StatusConflict, "this runtime already has a function"
	}
	for name, value := range order.Variables {
		if err := os.Setenv(name, value); err != nil {
			return http.StatusInternalServerError, "cannot set the variable " + name
		}
	}
	order.Variables = nil
	function, err := rt.load(order)
	if err != nil {
		return http.StatusInternalServerError, err.Error()
	}
	rt.function.Store(&function)
	return http.StatusOK, ""
}

func (rt *runtime) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if function := rt.function.Load(); function != nil {
		rt.busy.Add(1)
		defer rt.busy.Done()
		call(*function, w, r)
		return
	}
	order := Order{Filepath: "/userfunc/user", Listener: rt.listener, Conn: r.Context().Value(connKey{}).(*connection).Conn}
	status, text := http.StatusOK, ""
	// In a pod, others can reach the port.
	switch peer, overTCP := order.Conn.RemoteAddr().(*net.TCPAddr); {
	case r.URL.Path == "/healthz", r.URL.Path == "/rehearse":
	case overTCP && !peer.IP.IsLoopback():
		status, text = http.StatusForbidden, "only its own fetcher loads this runtime"
	case r.Method != http.MethodPost || (r.URL.Path != "/specialize" && r.URL.Path != "/v2/specialize"):
		status, text = http.StatusServiceUnavailable, "this runtime has no function yet"
	default:
		if err := json.NewDecoder(r.Body).Decode(&order); err != nil && !errors.Is(err, io.EOF) {
			status, text = http.StatusBadRequest, err.Error()
		} else {
			status, text = rt.specialize(order)
		}
	}
	w.WriteHeader(status)
	_, _ = io.WriteString(w, text)
}
