//go:build unix

package agent

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/stokefn/stoke/runtimes/go/host"
)

// handshakeTimeout is how long a client has to complete the TLS handshake.
const handshakeTimeout = 10 * time.Second

// An agent that does not listen on an address reads its job from jobFD and writes its reports to reportsFD.
const (
	jobFD     = 3
	reportsFD = 4
)

// Main runs the agent subcommand that args names. It exits the process and does not return.
func Main(args []string) {
	err := errors.New("usage: " + Name + " RUNTIME | server | build | install DIR")
	switch {
	case len(args) == 2 && (loaders[args[1]] != nil || args[1] == serverMode):
		host.Main(newLoader(args[1]))
	case len(args) == 2 && args[1] == "build":
		err = runBuilder()
	case len(args) == 3 && args[1] == "install":
		err = Install(args[2])
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, Name+":", err)
		os.Exit(1)
	}
	os.Exit(0)
}

// runBuilder runs builds as the [Config] in the environment describes.
func runBuilder() error {
	config, err := takeConfig()
	if err != nil {
		return fmt.Errorf("read $%s, which Stoke sets: %w", ConfigVariable, err)
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	if config.Listen != "" {
		return config.listenForJobs(ctx, stop)
	}
	syscall.CloseOnExec(jobFD)
	syscall.CloseOnExec(reportsFD)
	return config.serveJob(ctx, os.NewFile(jobFD, "job"), os.NewFile(reportsFD, "reports"))
}

// takeConfig parses the agent's configuration variable and unsets it, so that build commands do not inherit the agent's key.
func takeConfig() (*Config, error) {
	var config Config
	if err := json.Unmarshal([]byte(os.Getenv(ConfigVariable)), &config); err != nil {
		return nil, err
	}
	return &config, os.Unsetenv(ConfigVariable)
}

// listenForJobs accepts TLS connections and serves their jobs one at a time, until ctx ends.
// If the listener fails, it calls cancel, which must end ctx.
func (c *Config) listenForJobs(ctx context.Context, cancel context.CancelFunc) error {
	listener, err := tls.Listen("tcp", c.Listen, c.Key.Server(c.Client))
	if err != nil {
		return err
	}
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	authenticated := make(chan io.ReadWriteCloser)
	go func() {
		acceptClients(listener, authenticated)
		cancel()
	}()
	for {
		select {
		case conn := <-authenticated:
			jobErr := c.serveJob(ctx, conn, conn)
			closeErr := conn.Close()
			if err := errors.Join(jobErr, closeErr); err != nil {
				// The agent keeps running. The client sees the broken connection, and decides whether to delete the pod.
				fmt.Fprintln(os.Stderr, err)
			}
		case <-ctx.Done():
			return nil
		}
	}
}

// acceptClients sends each connection that completes the TLS handshake to authenticated, until the listener fails.
// Each handshake runs in a separate goroutine, so that an unauthorized client cannot delay the jobs.
func acceptClients(listener net.Listener, authenticated chan<- io.ReadWriteCloser) {
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		go func() {
			if err := handshake(conn.(*tls.Conn)); err != nil {
				_ = conn.Close()
				return
			}
			authenticated <- conn
		}()
	}
}

func handshake(conn *tls.Conn) error {
	if err := conn.SetDeadline(time.Now().Add(handshakeTimeout)); err != nil {
		return err
	}
	if err := conn.Handshake(); err != nil {
		return err
	}
	return conn.SetDeadline(time.Time{})
}
