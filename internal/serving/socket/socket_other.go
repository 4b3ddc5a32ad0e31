//go:build !linux

package socket

import "net"

// A Socket reads and writes a TCP or Unix connection.
type Socket struct{ net.Conn }

// New returns the socket of a connection from a TCP or Unix listener or dialer.
func New(c net.Conn) *Socket { return &Socket{c} }

// WriteRequest writes p.
func (s *Socket) WriteRequest(p []byte) (int, error) { return s.Write(p) }
