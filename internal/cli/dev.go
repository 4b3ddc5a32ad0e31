package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/stokefn/stoke/client"
	"github.com/stokefn/stoke/internal/cli/command"
	"github.com/stokefn/stoke/internal/cli/deployment"
	"github.com/stokefn/stoke/internal/cli/function"
	"github.com/stokefn/stoke/internal/project"
	"github.com/stokefn/stoke/internal/project/debugger"
	"github.com/stokefn/stoke/internal/project/deploy"
	"github.com/stokefn/stoke/internal/project/filewatch"
	"github.com/stokefn/stoke/internal/server"
	"github.com/stokefn/stoke/internal/storage/datadir"
)

func newDevCommand(a *command.App) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "dev PATH",
		Short: "Run a function on a temporary server, and reload it when you save",
		Long: "Run a function on a temporary server: print its URL, show its output, and reload it whenever PATH changes.\n" +
			"Environment variables come from a .env file in or beside PATH. Only the build cache is kept afterwards.",
		Example: "  stoke dev hello.js\n  stoke dev ./shop --listen 127.0.0.1:3000",
	}
	deployFlags := deployment.AddFlags(cmd)
	listen := cmd.Flags().String("listen", "", "the address to listen on (default $STOKE_LISTEN, or 127.0.0.1:8888, or a free port if that is taken)")
	inspect := addInspectFlag(cmd)
	serverFlags := pflag.NewFlagSet("serve", pflag.ContinueOnError)
	config := server.NewConfig(serverFlags)
	for _, name := range []string{"sandbox", "sandbox-read", "build-timeout", "build-env"} {
		cmd.Flags().AddFlag(serverFlags.Lookup(name))
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		for _, name := range []string{"server", "token", "data-dir", "kube-context", "installation"} {
			if cmd.Flags().Changed(name) {
				return command.Usagef("dev runs a temporary server of its own, and takes no --%s; use 'stoke deploy' for any other server", name)
			}
		}
		request := deployFlags.Request(args[0])
		request.UseInstalled = true
		debuggers, err := debugger.New(*inspect)
		if err != nil {
			return err
		}
		defer debuggers.Close()
		prepareForDebugging(request, debuggers)
		envFiles := request.EnvFiles
		if len(envFiles) == 0 {
			request.OptionalEnvFile = dotenvPath(args[0])
			envFiles = []string{request.OptionalEnvFile}
		}
		changes, err := filewatch.New(args[0], envFiles)
		if err != nil {
			return err
		}
		defer changes.Close()

		config.Listen.Router = cmp.Or(*listen, os.Getenv("STOKE_LISTEN"), addressOrAnyPort(config.Listen.Router))
		config.Listen.API = "127.0.0.1:0"
		config.Log = newLogger(a, slog.LevelError)
		config.DrainTimeout = devDrainTimeout
		config.Local.AllowAllServices = true
		config.DataDir, err = os.MkdirTemp("", "stoke-dev-")
		if err != nil {
			return err
		}
		defer os.RemoveAll(config.DataDir)
		if cache, err := os.UserCacheDir(); err == nil {
			config.Local.CacheDir = filepath.Join(cache, "stoke")
		}

		ctx, stop := context.WithCancel(cmd.Context())
		defer stop()
		var deployErr error
		err = server.Run(ctx, config, func(endpoints datadir.Endpoints) {
			defer stop()
			defer debuggers.Close() // A request that is paused at a breakpoint would delay the server's drain.
			a.Server = endpoints.API
			a.Token = endpoints.Token
			a.DataDir = config.DataDir
			deployErr = deployOnEachChange(ctx, a, request, changes, debuggers)
		})
		return errors.Join(deployErr, err)
	}
	return cmd
}

// dotenvPath returns the path of the .env file in a directory, or beside a file.
func dotenvPath(path string) string {
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		path = filepath.Dir(path)
	}
	return filepath.Join(path, ".env")
}

// devDrainTimeout is how long the temporary server waits for requests when it stops. It is short so that Ctrl-C is quick.
const devDrainTimeout = 2 * time.Second

// addressOrAnyPort returns address if it is free. Otherwise it returns a loopback address for which the system picks a port.
func addressOrAnyPort(address string) string {
	listener, err := net.Listen("tcp", address)
	if err != nil || listener.Close() != nil {
		return "127.0.0.1:0"
	}
	return address
}

// deployOnEachChange deploys the request now and after each change to its files, until ctx ends.
func deployOnEachChange(ctx context.Context, a *command.App, request *deploy.Request, changes *filewatch.Watcher, debuggers *debugger.Proxy) error {
	name, err := request.FunctionName()
	if err != nil {
		return err
	}
	if err := a.Connect(ctx); err != nil {
		return err
	}

	var logs sync.WaitGroup
	defer logs.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	isFollowingLogs := false
	printedURL := false
	inspector := &inspector{app: a, debuggers: debuggers}
	for {
		url, err := deploy.Run(ctx, a.Session().Quiet(), request)
		if err == nil {
			inspector.attach(ctx, name, request.Path)
		}
		switch {
		case ctx.Err() != nil:
			return nil
		case errors.As(err, new(project.UsageError)):
			return err
		case err != nil:
			a.PrintError(err)
			a.Notef("Waiting for %s to change.", request.Path)
		case printedURL:
			a.Notef("Reloaded %s.", name)
		default:
			printedURL = true
			fmt.Fprintln(a.Out, url)
			printConsoleLink(ctx, a, name)
			a.Notef("Watching for changes. Press Ctrl-C to stop. Other commands reach this server with --data-dir %s", a.DataDir)
		}
		if _, err := a.Client.Functions(a.Namespace).Get(ctx, name); err == nil && !isFollowingLogs {
			isFollowingLogs = true
			logs.Go(func() { followLogs(ctx, a, name, debuggers) })
		}
		err = changes.AwaitChange(ctx)
		if ctx.Err() != nil {
			return nil
		}
		if err != nil {
			return err
		}
	}
}

// followLogs prints a function's log to stderr until ctx ends.
func followLogs(ctx context.Context, a *command.App, name string, debuggers *debugger.Proxy) {
	toStderr := *a
	toStderr.Out = a.ErrOut
	for entry, err := range a.Client.Logs(ctx, a.Namespace, name, client.LogOptions{Follow: true, Tail: new(1000)}) {
		if err == nil && !debuggers.HidesLogLine(entry.Message) {
			function.PrintLogEntry(&toStderr, entry, false)
		}
	}
}
