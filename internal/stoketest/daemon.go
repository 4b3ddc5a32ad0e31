package stoketest

import (
	"errors"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"syscall"
	"testing"
	"time"
)

var (
	// firstPort is random so that test processes which run at the same time try different ports.
	firstPort  = rand.Int32N(1 << 16)
	portsTried atomic.Int32
)

// FreePort returns an unused port on host. The port is below the range that the system assigns automatically,
// so no other socket takes the port while a test restarts its server.
func FreePort(tb testing.TB, host string) (port string) {
	tb.Helper()
	Eventually(tb, "a port of "+host+" is free", func() bool {
		port = strconv.Itoa(int(10_000 + (firstPort+portsTried.Add(1))%20_000))
		return IsPortFree(net.JoinHostPort(host, port))
	})
	return port
}

// IsPortFree reports whether nothing listens at an address.
// It dials, because a trial listener could outlive the check: a child process
// that another test is starting holds a copy of every open socket until it calls exec.
func IsPortFree(address string) bool {
	conn, err := net.Dial("tcp", address)
	if err == nil {
		conn.Close()
	}
	return errors.Is(err, syscall.ECONNREFUSED)
}

// daemonStartTimeout is long because RabbitMQ needs several seconds of a core to start, and shares the cores with other tests.
const daemonStartTimeout = 5 * time.Minute

// A Daemon is a third-party server, such as a broker or a database, that a test can kill and restart.
type Daemon struct {
	tb           testing.TB
	command, env []string
	ready        func() bool
	logPath      string
	cmd          *exec.Cmd
	exited       chan struct{}
}

// StartDaemon runs a command with extra environment variables until the test ends. It returns once ready returns true.
func StartDaemon(tb testing.TB, ready func() bool, env []string, command ...string) *Daemon {
	tb.Helper()
	d := &Daemon{
		tb:      tb,
		command: command,
		env:     env,
		ready:   ready,
		logPath: filepath.Join(tb.TempDir(), "log"),
	}
	tb.Cleanup(func() {
		d.Kill()
		if tb.Failed() {
			log, _ := os.ReadFile(d.logPath)
			tb.Logf("the end of %s's log:\n%s", command[0], log[max(0, len(log)-3000):])
		}
	})
	d.Launch()
	return d
}

// Launch starts the program, and waits until the program is ready.
func (d *Daemon) Launch() {
	d.tb.Helper()
	log, err := os.OpenFile(d.logPath, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	Must(d.tb, err)
	defer log.Close()
	cmd := exec.Command(d.command[0], d.command[1:]...)
	exited := make(chan struct{})
	cmd.Dir = filepath.Dir(d.logPath)
	cmd.Env = append(os.Environ(), d.env...)
	cmd.Stdout = log
	cmd.Stderr = log
	Must(d.tb, cmd.Start())
	d.cmd = cmd
	d.exited = exited
	go func() {
		defer close(exited)
		_ = cmd.Wait() // the program is always killed, so the error means nothing
	}()
	eventuallyWithin(d.tb, daemonStartTimeout, d.command[0]+" is ready", func() bool {
		select {
		case <-exited:
			d.tb.Fatalf("%s did not start", d.command[0])
		default:
		}
		return d.ready()
	})
}

// Kill ends the program with SIGKILL.
func (d *Daemon) Kill() {
	if d.cmd != nil {
		_ = d.cmd.Process.Kill() // the process may have exited already
		<-d.exited
	}
}
