//go:build unix

package command

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"
)

// This file chooses the port that gets the requests, among those that a program listens on.

const (
	// settleTime is how long a program that listens only on other ports than $PORT must have opened no further port.
	// Such a port may be for metrics, and may open before the port for requests.
	settleTime = 300 * time.Millisecond
	// watchTime is how long after that choice the program can still take the requests to $PORT, by listening there.
	watchTime = 2 * time.Minute
	// reminderTime is how long a program may take to listen before its log says what Stoke is waiting for.
	reminderTime = 10 * time.Second
)

// A listener is a TCP socket on which the program accepts connections.
type listener struct {
	// port is the port that the program asked for, which may be "0".
	port string
	// address is the HOST:PORT at which the socket can be reached.
	address string
}

// isClosed reports whether a listener refuses connections. Programs listen on a port for a moment to see whether it is free.
func (l listener) isClosed() bool {
	conn, err := net.DialTimeout("tcp", l.address, time.Second)
	return err != nil || conn.Close() != nil
}

// dial connects to the chosen listener. If the program has closed that listener, dial waits briefly for it to listen on the port again.
func (p *program) dial(ctx context.Context) (net.Conn, error) {
	const timeout, pause = 5 * time.Second, 10 * time.Millisecond
	for started := time.Now(); ; time.Sleep(pause) {
		chosen := p.chosen.Load()
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", chosen.address)
		if !errors.Is(err, syscall.ECONNREFUSED) || time.Since(started) > timeout {
			return conn, err
		}
		for _, current := range p.findListeners() {
			if current.port == chosen.port {
				p.chosen.Store(&current)
			}
		}
	}
}

// awaitPort waits until the program listens, and chooses the listener. The fetcher limits how long that may take.
func (p *program) awaitPort() error {
	reminder := time.AfterFunc(reminderTime, func() {
		fmt.Fprintf(os.Stderr, "The command has not listened on a TCP port for %v. It must serve HTTP on $PORT, which is %s.\n", reminderTime, p.port)
	})
	defer reminder.Stop()

	started := time.Now()
	var known []listener
	var changedAt time.Time
	for {
		listeners := p.findListeners()
		if p.usePreferredPort(listeners) {
			return nil
		}
		if !slices.Equal(listeners, known) {
			known = listeners
			changedAt = time.Now()
		}
		if time.Since(changedAt) >= settleTime && !p.awaitsPreferredPort {
			if open := slices.DeleteFunc(slices.Clone(known), listener.isClosed); len(open) > 0 {
				return p.useOnlyPort(open)
			}
		}
		// The pause grows with the wait, so that it adds little to either the program's start or the machine's load.
		time.Sleep(min(max(time.Since(started)/32, time.Millisecond), 50*time.Millisecond))
	}
}

// usePreferredPort sends requests to $PORT, or to the port that the function's own PORT names, if the program listens there.
func (p *program) usePreferredPort(listeners []listener) bool {
	i := slices.IndexFunc(listeners, func(l listener) bool { return (l.port == p.port || l.port == p.namedPort) && !l.isClosed() })
	if i >= 0 {
		p.chosen.Store(&listeners[i])
	}
	return i >= 0
}

// useOnlyPort sends requests to the program's only fixed port, or else to its only port. It returns an error if there are several.
func (p *program) useOnlyPort(listeners []listener) error {
	candidates := slices.DeleteFunc(slices.Clone(listeners), func(l listener) bool { return l.port == "0" || l.port == nodeInspectorPort })
	if len(candidates) == 0 {
		candidates = listeners
	}
	var ports []string
	for _, candidate := range candidates {
		ports = append(ports, candidate.port)
	}
	// A program may listen on one port twice, for IPv4 and for IPv6.
	if ports = slices.Compact(ports); len(ports) > 1 {
		return fmt.Errorf("the command listens on several ports (%s); say which of them takes requests with -e PORT=NUMBER", strings.Join(ports, ", "))
	}
	p.chosen.Store(&candidates[0])
	go p.watchForPreferredPort()
	return nil
}

const nodeInspectorPort = "9229"

func (p *program) watchForPreferredPort() {
	started := time.Now()
	for time.Since(started) < watchTime && !p.usePreferredPort(p.findListeners()) {
		time.Sleep(max(time.Since(started)/8, 20*time.Millisecond))
	}
}
