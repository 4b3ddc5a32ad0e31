package debugger

import (
	"context"
	"io"
	"net"
	"sync"
)

// serveConnections calls handle in a new goroutine for each connection, and closes the connection afterwards.
// When ctx ends, it closes the listener and all the connections, and waits for the handlers to return.
func serveConnections(ctx context.Context, listener net.Listener, handle func(context.Context, net.Conn)) {
	var handlers sync.WaitGroup
	defer handlers.Wait()
	defer closeWhenDone(ctx, listener)()
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		handlers.Go(func() {
			defer closeWhenDone(ctx, conn)()
			handle(ctx, conn)
		})
	}
}

// closeWhenDone closes a connection or a listener when ctx ends, or when the returned function is called.
func closeWhenDone(ctx context.Context, closer io.Closer) (closeNow func()) {
	stopWatching := context.AfterFunc(ctx, func() { _ = closer.Close() })
	return func() {
		stopWatching()
		_ = closer.Close()
	}
}
