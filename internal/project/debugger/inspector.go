package debugger

import (
	"context"
	"crypto/subtle"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/coder/websocket"
	"github.com/google/uuid"
)

// maxMessageBytes is the limit on one message of either protocol. A message can hold the source of a large bundle.
const maxMessageBytes = 256 << 20

// An inspectorServer serves Node's inspector protocol at an endpoint: discovery over HTTP, and sessions over a WebSocket.
// A session ends with its instance, because the protocol names scripts by ids that belong to one process. Editors then reconnect.
type inspectorServer struct {
	endpoint *endpoint
	// urlPath is the path of the WebSocket. It is the same for every instance. As in Node, it is random,
	// because any web page may open a WebSocket to this machine.
	urlPath string
	// instances makes requests to the inspectors of instances. It uses no HTTP proxy.
	instances *http.Client
}

// serveInspector serves the endpoint until ctx ends.
func serveInspector(ctx context.Context, e *endpoint) {
	handler := &inspectorServer{
		endpoint:  e,
		urlPath:   "/" + uuid.NewString(),
		instances: &http.Client{Transport: &http.Transport{DisableKeepAlives: true}},
	}
	server := &http.Server{
		Handler:           handler,
		BaseContext:       func(net.Listener) context.Context { return ctx },
		ReadHeaderTimeout: time.Minute,
	}
	defer closeWhenDone(ctx, server)()
	_ = server.Serve(e.listener) // Serve returns when the server is closed.
}

func (s *inspectorServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if !isAddressOrLocalhost(r.Host) {
		http.Error(w, "connect to the debugger by its IP address, or as localhost", http.StatusForbidden)
		return
	}
	var serve func(http.ResponseWriter, *http.Request, instance) error
	switch path := strings.TrimSuffix(r.URL.Path, "/"); {
	case path == "/json", path == "/json/list":
		serve = s.serveList
	case path == "/json/version", path == "/json/protocol":
		serve = s.serveUnchanged
	case subtle.ConstantTimeCompare([]byte(path), []byte(s.urlPath)) == 1:
		serve = s.serveSession
	default:
		http.NotFound(w, r)
		return
	}
	serving, err := s.endpoint.awaitInstance(r.Context())
	if err == nil {
		err = serve(w, r, serving)
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadGateway)
	}
}

// isAddressOrLocalhost reports whether a Host header is an IP address or localhost. Node refuses other names too,
// because a web page could point its own name at this machine, and then read the WebSocket's path.
func isAddressOrLocalhost(hostHeader string) bool {
	host := (&url.URL{Host: hostHeader}).Hostname()
	_, err := netip.ParseAddr(host)
	return err == nil || strings.EqualFold(host, "localhost")
}

// get returns the body of the response from an instance's inspector.
func (s *inspectorServer) get(ctx context.Context, from instance, path string) ([]byte, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+from.Address+path, nil)
	if err != nil {
		return nil, err
	}
	resp, err := s.instances.Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	return io.ReadAll(io.LimitReader(resp.Body, maxMessageBytes))
}

func (s *inspectorServer) serveUnchanged(w http.ResponseWriter, r *http.Request, serving instance) error {
	body, err := s.get(r.Context(), serving, r.URL.Path)
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", "application/json")
	_, _ = w.Write(body) // A failed write means that the editor has gone.
	return nil
}

// serveList serves the instance's list of targets, with the endpoint's WebSocket in place of the instance's WebSocket.
// It keeps the target's id, so that a client can tell when there is a new process to connect to.
func (s *inspectorServer) serveList(w http.ResponseWriter, r *http.Request, serving instance) error {
	body, err := s.get(r.Context(), serving, "/json/list")
	if err != nil {
		return err
	}
	var entries []map[string]string
	if err := json.Unmarshal(body, &entries); err != nil {
		return err
	}
	for _, entry := range entries {
		for key, value := range entry {
			entry[key] = strings.ReplaceAll(value, serving.Address+serving.URLPath, r.Host+s.urlPath)
		}
		entry["title"] = s.endpoint.target.Load().function
		entry["url"] = fileURL(serving.paths.local)
	}
	w.Header().Set("Content-Type", "application/json")
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(entries) // A failed write means that the editor has gone.
	return nil
}

// serveSession relays messages between an editor and an instance, until either disconnects or another instance serves.
func (s *inspectorServer) serveSession(w http.ResponseWriter, r *http.Request, serving instance) error {
	ctx, leave := context.WithCancel(r.Context())
	defer leave()
	options := &websocket.DialOptions{HTTPClient: s.instances}
	inspector, _, err := websocket.Dial(ctx, "ws://"+serving.Address+serving.URLPath, options) //nolint:bodyclose // Dial closes the body.
	if err != nil {
		return err
	}
	defer func() { _ = inspector.CloseNow() }()
	// The origin is not checked, because the random path already keeps web pages out, and Chrome's tools have an origin of their own.
	editor, err := websocket.Accept(w, r, &websocket.AcceptOptions{InsecureSkipVerify: true})
	if err != nil {
		return nil // Accept has already written the error response.
	}
	defer func() { _ = editor.CloseNow() }()

	current := &session{}
	s.endpoint.markConnected(current, serving, leave)
	defer s.endpoint.markEnded(current)

	var relays sync.WaitGroup
	relays.Go(func() {
		defer leave()
		relay(ctx, editor, inspector, serving.paths.translateCommand)
	})
	relays.Go(func() {
		defer leave()
		relay(ctx, inspector, editor, serving.paths.translateEvent)
	})
	relays.Wait()
	return nil
}

// relay translates and copies messages in one direction, until either connection fails or ctx ends.
func relay(ctx context.Context, from, to *websocket.Conn, translate func([]byte) []byte) {
	from.SetReadLimit(maxMessageBytes)
	for {
		kind, message, err := from.Read(ctx)
		if err != nil {
			return
		}
		if err := to.Write(ctx, kind, translate(message)); err != nil {
			return
		}
	}
}
