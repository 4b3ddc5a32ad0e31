//go:build unix

package supervisor

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"syscall"
)

// A ForkServer is a process that makes copies of itself, which the supervisor adopts.
// They do not depend on it once they have started.
//
// For each copy the fork server is sent a new connection, on which it writes a line with the copy's pid.
// The copy reads a line of JSON and its files from that connection, waits for a byte that says
// it is adopted, and sends a byte back once it is in its sandbox.
type ForkServer struct {
	*Process
	supervisor *Supervisor
	parent     *child
	control    *net.UnixConn
}

// StartForkServer starts a command, whose control socket follows its other files. The server must be closed.
func (s *Supervisor) StartForkServer(cmd Command) (_ *ForkServer, err error) {
	f := &ForkServer{supervisor: s}
	if f.parent, err = s.child(); err != nil {
		return nil, err
	}
	var theirs *os.File
	if f.control, theirs, err = socketPair(); err != nil {
		return nil, err
	}
	defer theirs.Close()
	if f.Process, err = s.take(f.parent, request{Start: &cmd}, append(cmd.Files, theirs)); err != nil {
		return nil, errors.Join(err, f.control.Close())
	}
	return f, nil
}

// Close has the server exit, once it has made the copies that were asked for.
func (f *ForkServer) Close() { _ = f.control.Close() }

// Fork makes a copy, which is given an order and some files. With an error, it returns any that was made and has ended.
func (f *ForkServer) Fork(ctx context.Context, order any, files []*os.File) (*Process, error) {
	line, err := json.Marshal(order)
	if err != nil {
		return nil, err
	}
	conn, theirs, err := socketPair()
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	_, _, err = f.control.WriteMsgUnix([]byte{0}, syscall.UnixRights(int(theirs.Fd())), nil)
	if err = errors.Join(err, theirs.Close()); err == nil {
		_, _, err = conn.WriteMsgUnix(line[:1], rights(files), nil)
	}
	if err == nil {
		_, err = conn.Write(append(line[1:], '\n'))
	}
	var pid int
	if err == nil {
		_, err = fmt.Fscanln(bufio.NewReaderSize(conn, 16), &pid)
	}
	if err != nil {
		return nil, fmt.Errorf("the fork server made no copy: %w", err)
	}
	p, err := f.supervisor.take(f.parent, request{Adopt: pid}, nil)
	if err != nil {
		return nil, err
	}
	if _, err = conn.Write([]byte{0}); err == nil {
		_, err = conn.Read(make([]byte, 1))
	}
	if err != nil {
		p.Signal(syscall.SIGKILL)
		<-p.Done
		return p, errors.New("a copy " + p.Ending + " before it had its walls")
	}
	return p, nil
}
