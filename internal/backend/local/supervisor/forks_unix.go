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

// A ForkServer is a process that forks new runtimes, which the supervisor adopts.
// A forked runtime does not depend on the fork server once it has started.
//
// Each fork uses a new socket, as follows:
//
//  1. The server sends the socket to the fork server, over the control socket.
//  2. The fork server forks, and writes the child's pid to the socket as one line.
//  3. The child reads its files and one line of JSON from the socket.
//  4. The server sends one byte once the supervisor has adopted the child.
//  5. The child builds its sandbox, and sends one byte back.
type ForkServer struct {
	*Process
	supervisor *Supervisor
	// parent is the connection to the supervisor process that started the fork server, and that adopts its children.
	parent  *connection
	control *net.UnixConn
}

// StartForkServer starts a command as a fork server. The control socket is the descriptor after the command's Files.
// The caller must close the fork server.
func (s *Supervisor) StartForkServer(cmd Command) (*ForkServer, error) {
	parent, err := s.connect()
	if err != nil {
		return nil, err
	}
	control, forkServerEnd, err := socketPair()
	if err != nil {
		return nil, err
	}
	defer forkServerEnd.Close()
	process, err := s.startOrAdopt(parent, request{Start: &cmd}, append(cmd.Files, forkServerEnd))
	if err != nil {
		return nil, errors.Join(err, control.Close())
	}
	return &ForkServer{Process: process, supervisor: s, parent: parent, control: control}, nil
}

// Close closes the control socket. The fork server exits once it has made the forks that were already requested.
func (f *ForkServer) Close() { _ = f.control.Close() }

// Fork forks a runtime, sends it the files and the JSON of plan, and waits until it has built its sandbox.
// If the child is adopted but fails to build its sandbox, Fork returns both the ended process and an error.
func (f *ForkServer) Fork(ctx context.Context, plan any, files []*os.File) (*Process, error) {
	encodedPlan, err := json.Marshal(plan)
	if err != nil {
		return nil, err
	}
	socket, childEnd, err := socketPair()
	if err != nil {
		return nil, err
	}
	defer socket.Close()
	stop := context.AfterFunc(ctx, func() { _ = socket.Close() })
	defer stop()

	pid, err := f.requestFork(socket, childEnd, encodedPlan, files)
	if err != nil {
		return nil, fmt.Errorf("the fork server did not fork a runtime: %w", err)
	}
	process, err := f.supervisor.startOrAdopt(f.parent, request{Adopt: pid}, nil)
	if err != nil {
		return nil, err
	}
	if err := awaitChildSandbox(socket); err != nil {
		process.Signal(syscall.SIGKILL)
		<-process.Done
		return process, errors.New("a forked runtime " + process.ExitReason + " before its sandbox was built")
	}
	return process, nil
}

// requestFork sends childEnd to the fork server, and closes childEnd. It then sends the plan and the files
// over socket, which is the other end of the pair, and returns the pid of the forked child.
func (f *ForkServer) requestFork(socket *net.UnixConn, childEnd *os.File, plan []byte, files []*os.File) (int, error) {
	sendErr := sendWithFiles(f.control, []byte{0}, []*os.File{childEnd})
	closeErr := childEnd.Close()
	if err := errors.Join(sendErr, closeErr); err != nil {
		return 0, err
	}
	// The child receives the files together with the first byte of the plan.
	if err := sendWithFiles(socket, plan[:1], files); err != nil {
		return 0, err
	}
	if _, err := socket.Write(append(plan[1:], '\n')); err != nil {
		return 0, err
	}
	var pid int
	_, err := fmt.Fscanln(bufio.NewReaderSize(socket, 16), &pid)
	return pid, err
}

// awaitChildSandbox notifies a forked child that it has been adopted, and waits until the child has built its sandbox.
func awaitChildSandbox(socket *net.UnixConn) error {
	if _, err := socket.Write([]byte{0}); err != nil {
		return err
	}
	_, err := socket.Read(make([]byte, 1))
	return err
}
