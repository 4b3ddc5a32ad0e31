package report

import (
	"context"
	"errors"
	"net"
	"os"

	"golang.org/x/sys/unix"
)

// A Reporter is the socket pair over which a sandbox sends its [Report] to the server.
//
// Every message carries credentials, and one message may also carry the firewall's listener.
// The credentials of the last message hold the sandboxed program's process id,
// which the kernel translates into the server's pid namespace.
type Reporter struct {
	// File is the sandbox's end of the socket pair.
	File *os.File
	conn *net.UnixConn
}

// NewReporter creates a Reporter. The caller must close it.
func NewReporter() (*Reporter, error) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	serverEnd := os.NewFile(uintptr(fds[0]), "report")
	sandboxEnd := os.NewFile(uintptr(fds[1]), "report")
	defer serverEnd.Close()
	if err := unix.SetsockoptInt(fds[0], unix.SOL_SOCKET, unix.SO_PASSCRED, 1); err != nil {
		return nil, errors.Join(err, sandboxEnd.Close())
	}
	conn, err := net.FileConn(serverEnd)
	if err != nil {
		return nil, errors.Join(err, sandboxEnd.Close())
	}
	return &Reporter{File: sandboxEnd, conn: conn.(*net.UnixConn)}, nil
}

// Await waits until a started sandbox closes its end of the socket pair, and returns the sandbox's report.
// The report is incomplete if building the sandbox fails, or if ctx ends first.
func (r *Reporter) Await(ctx context.Context) Report {
	_ = r.File.Close()
	stop := context.AfterFunc(ctx, r.Close)
	defer stop()

	var report Report
	control := make([]byte, unix.CmsgSpace(unix.SizeofUcred)+unix.CmsgSpace(4))
	for {
		n, controlLength, _, _, err := r.conn.ReadMsgUnix(make([]byte, 1), control)
		if err != nil || n == 0 {
			return report
		}
		messages, _ := unix.ParseSocketControlMessage(control[:controlLength]) // The kernel writes valid messages.
		for _, message := range messages {
			report.record(&message)
		}
	}
}

// record adds to the report the process id or the firewall's listener that a control message carries.
func (r *Report) record(message *unix.SocketControlMessage) {
	if credentials, err := unix.ParseUnixCredentials(message); err == nil {
		r.PID = int(credentials.Pid)
		return
	}
	if fds, _ := unix.ParseUnixRights(message); len(fds) == 1 {
		// Go's poller can wait on a non-blocking descriptor without occupying a thread.
		_ = unix.SetNonblock(fds[0], true)
		r.FirewallListener = os.NewFile(uintptr(fds[0]), "calls")
	}
}

// Close closes both ends of the socket pair.
func (r *Reporter) Close() {
	_ = r.File.Close()
	_ = r.conn.Close()
}
