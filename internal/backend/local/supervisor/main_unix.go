//go:build unix

package supervisor

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"os/signal"
	"runtime"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

// init runs the supervisor and exits, if that is what this process was started as.
// From main it would hold the memory that every other package initializes.
func init() {
	if os.Args[0] != name {
		return
	}
	if err := supervise(os.Args[1]); err != nil {
		fmt.Fprintln(os.Stderr, name+":", err)
		os.Exit(1)
	}
	os.Exit(0)
}

type supervision struct {
	Settings
	conn *net.UnixConn
	null *os.File
	ids  map[int]uint64
	pids map[uint64]int
}

type received struct {
	request
	fds []int
}

// keepInherited keeps from every child the descriptors that whoever started the server left open.
func keepInherited() {
	open, _ := os.ReadDir("/dev/fd") // every supported system has it
	for _, entry := range open {
		if fd, _ := strconv.Atoi(entry.Name()); fd > 2 {
			syscall.CloseOnExec(fd)
		}
	}
}

func supervise(settings string) error {
	runtime.LockOSThread() // a parent-death signal comes when the parent's thread ends
	if err := adoptOrphans(); err != nil {
		return err
	}
	keepInherited()
	conn, err := connFrom(3)
	if err != nil {
		return err
	}
	null, err := os.Open(os.DevNull)
	if err != nil {
		return err
	}
	s := supervision{conn: conn, null: null, ids: map[int]uint64{}, pids: map[uint64]int{}}
	if err := json.Unmarshal([]byte(settings), &s.Settings); err != nil {
		return err
	}

	// The server decides when to stop. These are caught rather than ignored,
	// because an ignored signal would stay ignored in every child.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP)
	exits := make(chan os.Signal, 1)
	signal.Notify(exits, syscall.SIGCHLD)
	requests := make(chan received)
	go s.read(requests)

	// Starting, signalling and reaping share one goroutine, so a pid is never
	// used after its process has been reaped.
	for {
		select {
		case <-exits:
			s.reap()
		case r, ok := <-requests:
			if !ok {
				s.killAll()
				for _, dir := range s.Scratch {
					_ = os.RemoveAll(dir) // nobody is left to tell
				}
				return nil
			}
			s.handle(r)
		}
	}
}

func (s *supervision) read(requests chan<- received) {
	defer close(requests)
	for {
		var r received
		var err error
		if r.fds, err = receive(s.conn, &r.request); err != nil {
			return
		}
		requests <- r
	}
}

func (s *supervision) handle(r received) {
	switch pid, running := s.pids[r.ID]; {
	case r.Start != nil:
		s.start(r)
	case r.Adopt > 0 && syscall.Kill(r.Adopt, 0) != nil:
		s.tell(event{ID: r.ID, Error: "it ended at once"})
	case r.Adopt > 0:
		s.own(r.ID, r.Adopt)
	case !running:
	case r.Attach != nil:
		done := event{ID: r.ID, Attached: true}
		if err := attach(pid, *r.Attach); errors.Is(err, ErrEnded) {
			return // that is news enough
		} else if err != nil {
			done.Error = "mount the code: " + err.Error()
		}
		s.tell(done)
	case r.Signal == syscall.SIGKILL:
		_, _ = syscall.Kill(-pid, r.Signal), syscall.Kill(pid, r.Signal) // an adopted one may have no group yet
	default:
		_ = syscall.Kill(pid, r.Signal)
	}
}

func (s *supervision) start(r received) {
	files := []uintptr{s.null.Fd()}
	for _, fd := range r.fds {
		files = append(files, uintptr(fd))
		defer syscall.Close(fd)
	}
	pid, err := syscall.ForkExec(r.Start.Path, r.Start.Args, &syscall.ProcAttr{Dir: r.Start.Dir, Env: r.Start.Env, Files: files, Sys: s.childAttributes(r.Start)})
	if err != nil {
		s.tell(event{ID: r.ID, Error: fmt.Sprintf("run %s: %v", r.Start.Path, err)})
		return
	}
	s.own(r.ID, pid)
}

func (s *supervision) own(id uint64, pid int) {
	s.ids[pid], s.pids[id] = id, pid
	s.tell(event{ID: id, PID: pid})
}

// tell sends an event. If the server has gone, read finds out.
func (s *supervision) tell(e event) { _ = send(s.conn, e, nil) }

func (s *supervision) reap() {
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, syscall.WNOHANG, nil)
		if errors.Is(err, syscall.EINTR) {
			continue
		} else if pid <= 0 {
			return
		}
		if id, ok := s.ids[pid]; ok {
			delete(s.ids, pid)
			delete(s.pids, id)
			_ = syscall.Kill(-pid, syscall.SIGKILL) // what it left running
			s.tell(event{ID: id, Ending: s.describe(status)})
		}
	}
}

func (s *supervision) describe(status syscall.WaitStatus) string {
	if status.Signaled() {
		return "was killed by " + unix.SignalName(status.Signal())
	}
	if name := unix.SignalName(syscall.Signal(status.ExitStatus() - SignalStatus)); s.Namespaces && name != "" {
		return "was killed by " + name
	}
	return fmt.Sprintf("exited with status %d", status.ExitStatus())
}

// killAll kills children until there are none. Each death may hand this process
// new ones: the descendants that had left their process group.
func (s *supervision) killAll() {
	for pid := range s.ids {
		_ = syscall.Kill(-pid, syscall.SIGKILL)
	}
	for {
		for _, pid := range children() {
			_ = syscall.Kill(pid, syscall.SIGKILL)
		}
		pid, err := syscall.Wait4(-1, nil, 0, nil)
		for pid > 0 {
			pid, err = syscall.Wait4(-1, nil, syscall.WNOHANG, nil)
		}
		if errors.Is(err, syscall.ECHILD) {
			return
		}
	}
}
