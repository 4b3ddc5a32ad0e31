package server

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/coreos/go-systemd/v22/daemon"
	"golang.org/x/term"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/server/reload"
	"github.com/stokefn/stoke/internal/storage/datadir"
)

// errReloading is the cause with which a server's context ends if another program is about to take over its sockets.
var errReloading = fmt.Errorf("the server is reloading: %w", context.Canceled)

// RunProcess is [Run] for a server that has its process to itself. On one machine, the server then takes sockets from systemd,
// tells systemd when it is ready, and replaces its program on SIGHUP.
func RunProcess(ctx context.Context, config *Config) error {
	if config.Backend == v1.BackendKubernetes {
		return Run(ctx, config, func(datadir.Endpoints) {})
	}
	hangUps := make(chan os.Signal, 1)
	signal.Notify(hangUps, syscall.SIGHUP)
	process, err := reload.Inherit()
	if err != nil {
		return err
	}
	config.sockets = &process.Sockets
	config.isReloaded = process.IsReloaded

	running, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	hadTerminal := hasTerminal()
	err = Run(running, config, func(datadir.Endpoints) {
		process.ForgetPrevious()
		notifySystemd(daemon.SdNotifyReady)
		go func() {
			if awaitReload(running, process, hangUps, hadTerminal, config.Log) {
				stop(errReloading)
			} else {
				stop(nil)
			}
		}()
	})

	// From here on, nothing would act on these signals, and the next program would not learn of them.
	signal.Reset(os.Interrupt, syscall.SIGTERM)
	switch {
	case ctx.Err() != nil:
		if isReloading(running) {
			err = errors.Join(err, datadir.Unpublish(config.DataDir)) // the server was told to stop in the middle of a reload
		}
		return err
	case isReloading(running):
		return replaceProgram(process, err, config.Log)
	case err != nil && process.CanGoBack():
		config.Log.Error("the new program cannot start; going back to the old one", "program", process.Path, "error", err)
		return errors.Join(err, process.ExecPrevious())
	}
	return err
}

// awaitReload reports true after a SIGHUP at which the installed program passes its check.
// It reports false if the server is to stop instead. hadTerminal is set if the server was started in a terminal.
func awaitReload(ctx context.Context, process *reload.Process, hangUps <-chan os.Signal, hadTerminal bool, log *slog.Logger) bool {
	for {
		select {
		case <-hangUps:
		case <-ctx.Done():
			return false
		}
		// A terminal sends the same signal when it is closed.
		if hadTerminal && !hasTerminal() {
			return false
		}
		err := process.CheckProgram(ctx)
		if err == nil {
			log.Info("reloading", "program", process.Path)
			notifySystemd(daemon.SdNotifyReloading)
			return true
		}
		log.Error("not reloading, because the new program has failed its check; the old one goes on", "program", process.Path, "error", err)
	}
}

// hasTerminal reports whether any of the process's standard streams is an open terminal.
func hasTerminal() bool {
	return term.IsTerminal(0) || term.IsTerminal(1) || term.IsTerminal(2)
}

// replaceProgram runs the installed program in place of a server that has stopped with stopErr. It returns only if no program can be run.
func replaceProgram(process *reload.Process, stopErr error, log *slog.Logger) error {
	if stopErr != nil {
		log.Warn("the server did not stop cleanly", "error", stopErr)
	}
	err := process.ExecInstalled()
	log.Error("cannot run the new program; starting the old one again", "program", process.Path, "error", err)
	return errors.Join(err, process.ExecSelf())
}

func isReloading(ctx context.Context) bool { return errors.Is(context.Cause(ctx), errReloading) }

// notifySystemd reports a change of state, if the process belongs to a unit that asks for such reports.
func notifySystemd(state string) {
	const unsetVariable = false                  // the next program needs the variable too
	_, _ = daemon.SdNotify(unsetVariable, state) // if this fails, systemd times out and says so
}
