package sandbox

import (
	"context"
	"errors"
	"net"
	"os"

	"golang.org/x/sys/unix"
)

// A Reporter is the socket on which a sandbox sends its [Report]. A message carries the firewall's listener, or
// only credentials. The kernel translates the process id in those, and the last message has the program's.
type Reporter struct {
	// File is the sandbox's end.
	File *os.File
	conn *net.UnixConn
}

// NewReporter returns a reporter, which must be closed.
func NewReporter() (*Reporter, error) {
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	ours, theirs := os.NewFile(uintptr(ends[0]), "report"), os.NewFile(uintptr(ends[1]), "report")
	defer ours.Close()
	var conn net.Conn
	if err = unix.SetsockoptInt(ends[0], unix.SOL_SOCKET, unix.SO_PASSCRED, 1); err == nil {
		conn, err = net.FileConn(ours)
	}
	if err != nil {
		return nil, errors.Join(err, theirs.Close())
	}
	return &Reporter{File: theirs, conn: conn.(*net.UnixConn)}, nil
}

// Await returns the report of a sandbox that has been started. The report is incomplete if the sandbox fails, or ctx ends.
func (r *Reporter) Await(ctx context.Context) (report Report) {
	_ = r.File.Close()
	defer context.AfterFunc(ctx, r.Close)()
	control := make([]byte, unix.CmsgSpace(unix.SizeofUcred)+unix.CmsgSpace(4))
	for {
		n, controlLength, _, _, err := r.conn.ReadMsgUnix(make([]byte, 1), control)
		if err != nil || n == 0 {
			return report
		}
		messages, _ := unix.ParseSocketControlMessage(control[:controlLength]) // the kernel wrote them
		for _, message := range messages {
			if credentials, err := unix.ParseUnixCredentials(&message); err == nil {
				report.PID = int(credentials.Pid)
			} else if files, _ := unix.ParseUnixRights(&message); len(files) == 1 {
				_ = unix.SetNonblock(files[0], true) // so that Go waits for it without a thread
				report.Calls = os.NewFile(uintptr(files[0]), "calls")
			}
		}
	}
}

// Close closes both ends.
func (r *Reporter) Close() { _, _ = r.File.Close(), r.conn.Close() }
