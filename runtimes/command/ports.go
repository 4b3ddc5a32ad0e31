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
	// freePortSettleTime replaces settleTime while the program has no fixed port, and has only asked for any free port.
	freePortSettleTime = 2 * time.Second
	// watchTime is how long after that choice the program can still take the requests to a better port, by listening there.
	watchTime = 2 * time.Minute
	// reminderTime is how long a program may take to listen before its log says what Stoke is waiting for.
	reminderTime = 10 * time.Second
)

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
		fmt.Fprintf(os.Stderr, "Stoke has waited %v for the command to listen. The command must serve HTTP on $PORT, which is %s.\n", reminderTime, p.port)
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
		if time.Since(changedAt) >= settleTimeOf(known) && !p.awaitsPreferredPort {
			candidates := candidatesAmong(known)
			if ports := portsOf(candidates); len(ports) > 1 {
				return fmt.Errorf("the command listens on several ports (%s); %s", strings.Join(ports, ", "), howToNamePort)
			}
			if len(candidates) > 0 && candidates[0].awaitAccept() {
				p.chosen.Store(&candidates[0])
				go p.watchForOtherPorts()
				return nil
			}
		}
		// The pause grows with the wait, so that it adds little to either the program's start or the machine's load.
		time.Sleep(min(max(time.Since(started)/32, time.Millisecond), 50*time.Millisecond))
	}
}

// usePreferredPort sends requests to $PORT, or to the port that the function's own PORT names, if the program listens there.
func (p *program) usePreferredPort(listeners []listener) bool {
	i := slices.IndexFunc(listeners, func(l listener) bool { return (l.port == p.port || l.port == p.namedPort) && l.awaitAccept() })
	if i >= 0 {
		p.chosen.Store(&listeners[i])
	}
	return i >= 0
}

const howToNamePort = "say which of them takes requests with -e PORT=NUMBER"

// candidatesAmong returns the open listeners of the highest rank.
func candidatesAmong(listeners []listener) []listener {
	open := slices.DeleteFunc(slices.Clone(listeners), func(l listener) bool { return l.rank() == debuggerPort || l.isClosed() })
	highest := debuggerPort
	for _, l := range open {
		highest = max(highest, l.rank())
	}
	return slices.DeleteFunc(open, func(l listener) bool { return l.rank() < highest })
}

// settleTimeOf returns how long a program must have opened no further port before one of its listeners is chosen.
func settleTimeOf(listeners []listener) time.Duration {
	if slices.ContainsFunc(listeners, func(l listener) bool { return l.rank() > anyFreePort }) {
		return settleTime
	}
	return freePortSettleTime
}

// portsOf returns the distinct ports of sorted listeners. A program may listen on one port twice, for IPv4 and for IPv6.
func portsOf(listeners []listener) (ports []string) {
	for _, l := range listeners {
		ports = append(ports, l.port)
	}
	return slices.Compact(ports)
}

// watchForOtherPorts corrects the choice of a fixed port if the program later opens a better port, and warns if it opens an equal one.
func (p *program) watchForOtherPorts() {
	known := p.findListeners()
	for started := time.Now(); time.Since(started) < watchTime; time.Sleep(max(time.Since(started)/8, 20*time.Millisecond)) {
		listeners := p.findListeners()
		if slices.Equal(listeners, known) {
			continue
		}
		known = listeners
		if p.usePreferredPort(listeners) {
			return
		}
		candidates := candidatesAmong(listeners)
		if ports := portsOf(candidates); len(ports) > 1 {
			fmt.Fprintf(os.Stderr, "Requests go to port %s, but the command now listens on %s; %s.\n", p.chosen.Load().port, strings.Join(ports, ", "), howToNamePort)
		} else if len(ports) == 1 {
			p.chosen.Store(&candidates[0])
		}
	}
}
