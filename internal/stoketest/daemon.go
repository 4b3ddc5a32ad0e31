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

var firstPort, portsTried = rand.Int32N(1 << 16), atomic.Int32{}

// FreePort returns one below those that the system hands out, which nothing takes while its server is down.
func FreePort(tb testing.TB, host string) (port string) {
	tb.Helper()
	Eventually(tb, "a port of "+host+" is free", func() bool {
		port = strconv.Itoa(int(10_000 + (firstPort+portsTried.Add(1))%20_000))
		return Vacant(net.JoinHostPort(host, port))
	})
	return port
}

// Vacant reports whether nothing listens at an address. Listening there would not tell: a
// program that another test is starting keeps a closed listener open until it has started.
func Vacant(address string) bool {
	conn, err := net.Dial("tcp", address)
	if err == nil {
		conn.Close()
	}
	return errors.Is(err, syscall.ECONNREFUSED)
}

// daemonStartTimeout is long because RabbitMQ needs several seconds of a core to start, and shares the cores with other tests.
const daemonStartTimeout = 5 * time.Minute

// A Daemon is another maker's server, which can be killed and started again.
type Daemon struct {
	tb           testing.TB
	command, env []string
	ready        func() bool
	log          string
	cmd          *exec.Cmd
	exited       chan struct{}
}

// StartDaemon runs a command, with more variables, until the test ends. It returns once ready says that it serves.
func StartDaemon(tb testing.TB, ready func() bool, env []string, command ...string) *Daemon {
	tb.Helper()
	d := &Daemon{tb: tb, command: command, env: env, ready: ready, log: filepath.Join(tb.TempDir(), "log")}
	tb.Cleanup(func() {
		d.Kill()
		if log, _ := os.ReadFile(d.log); tb.Failed() {
			tb.Logf("the end of %s's log:\n%s", command[0], log[max(0, len(log)-3000):])
		}
	})
	d.Launch()
	return d
}

// Launch starts the program, and returns once it serves.
func (d *Daemon) Launch() {
	d.tb.Helper()
	log, err := os.OpenFile(d.log, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	Must(d.tb, err)
	defer log.Close()
	cmd, exited := exec.Command(d.command[0], d.command[1:]...), make(chan struct{})
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = filepath.Dir(d.log), append(os.Environ(), d.env...), log, log
	Must(d.tb, cmd.Start())
	d.cmd, d.exited = cmd, exited
	go func() {
		defer close(exited)
		_ = cmd.Wait() // it ends by being killed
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
		_ = d.cmd.Process.Kill() // it may have ended
		<-d.exited
	}
}
