package debugger

import (
	"context"
	"encoding/json"
	"io"
	"net"
	"sync"
)

// maxAnnouncementBytes is how much the registry reads of an announcement.
const maxAnnouncementBytes = 64 << 10

// An announcement is what an instance reports about its debugger.
type announcement struct {
	// Instance is the name of the instance, as the API lists it.
	Instance string `json:"instance"`
	// Address is the HOST:PORT on which the debugger listens. URLPath is the path of its WebSocket, if it has a WebSocket.
	Address string `json:"address"`
	URLPath string `json:"urlPath"`
	// Code is the path at which the instance has the function's code, which is a directory or a single file.
	Code        string `json:"code"`
	IsDirectory bool   `json:"isDirectory"`
	// Error, if set, says why the instance has no debugger.
	Error string `json:"error"`
}

// A registry receives the announcements of instances. It keeps each announcement until the instance closes its connection.
type registry struct {
	listener net.Listener
	stop     context.CancelFunc
	running  sync.WaitGroup

	mu         sync.Mutex
	byInstance map[string]announcement
}

func newRegistry() (*registry, error) {
	listener, err := net.Listen("tcp", net.JoinHostPort(loopback, "0"))
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	r := &registry{listener: listener, stop: stop, byInstance: map[string]announcement{}}
	r.running.Go(func() { serveConnections(ctx, listener, r.receive) })
	return r, nil
}

// address returns the HOST:PORT to which instances send their announcements.
func (r *registry) address() string { return r.listener.Addr().String() }

func (r *registry) receive(_ context.Context, conn net.Conn) {
	var announced announcement
	if err := json.NewDecoder(io.LimitReader(conn, maxAnnouncementBytes)).Decode(&announced); err != nil {
		return
	}
	r.mu.Lock()
	r.byInstance[announced.Instance] = announced
	r.mu.Unlock()

	_, _ = io.Copy(io.Discard, conn) // The copy ends when the instance does.

	r.mu.Lock()
	delete(r.byInstance, announced.Instance)
	r.mu.Unlock()
}

// find returns the announcement of an instance, and reports whether the instance has announced itself and is still running.
func (r *registry) find(instance string) (announcement, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	announced, found := r.byInstance[instance]
	return announced, found
}

func (r *registry) close() {
	r.stop()
	r.running.Wait()
}
