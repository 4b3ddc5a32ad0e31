//go:build unix

package agent

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"github.com/stokefn/stoke/runtimes/binary"
	"github.com/stokefn/stoke/runtimes/go/host"
)

// Main plays the part that a command line names, and ends the process.
func Main(args []string) {
	err := errors.New("usage: " + Name + " go | binary | build | install DIR")
	switch {
	case len(args) == 2 && args[1] == "go":
		host.Main(launcher(filepath.Dir(args[0])))
	case len(args) == 2 && args[1] == "binary":
		host.Main(binary.Load)
	case len(args) == 2 && args[1] == "build":
		err = takeJobs()
	case len(args) == 3 && args[1] == "install":
		err = Install(args[2])
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, Name+":", err)
		os.Exit(1)
	}
	os.Exit(0)
}

func takeJobs() error {
	var config Config
	if err := errors.Join(json.Unmarshal([]byte(os.Getenv(Variable)), &config), os.Unsetenv(Variable)); err != nil {
		return fmt.Errorf("read $%s, which Stoke sets: %w", Variable, err)
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	if config.Listen == "" {
		syscall.CloseOnExec(3)
		syscall.CloseOnExec(4)
		return config.attend(ctx, os.NewFile(3, "job"), os.NewFile(4, "reports"))
	}
	listener, err := tls.Listen("tcp", config.Listen, config.Key.Server(config.Client))
	if err != nil {
		return err
	}
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	jobs := make(chan io.ReadWriteCloser)
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go admit(conn.(*tls.Conn), jobs)
		}
		stop()
	}()
	for {
		select {
		case conn := <-jobs:
			if err := errors.Join(config.attend(ctx, conn, conn), conn.Close()); err != nil {
				fmt.Fprintln(os.Stderr, err) // its client knows as much, and decides what becomes of the pod
			}
		case <-ctx.Done():
			return nil
		}
	}
}

// admit keeps a stranger's connection from holding up the jobs.
func admit(conn *tls.Conn, jobs chan<- io.ReadWriteCloser) {
	if errors.Join(conn.SetDeadline(time.Now().Add(10*time.Second)), conn.Handshake(), conn.SetDeadline(time.Time{})) != nil {
		_ = conn.Close()
		return
	}
	jobs <- conn
}
