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

	"github.com/stokefn/stoke/client"
	"github.com/stokefn/stoke/internal/server"
	"github.com/stokefn/stoke/internal/storage/datadir"
)

func (a *app) devCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "dev PATH", Short: "Run a function on a throwaway server, and reload it on save",
		Long:    "Run a function on a throwaway server: print its URL, show its output,\nand reload it whenever PATH changes.\nVariables come from a .env in or beside it. Nothing is kept but the cache of builds.",
		Example: "  stoke dev hello.js\n  stoke dev ./shop --listen 127.0.0.1:3000",
	}
	d := deploymentFlags(cmd)
	d.local = true
	listen := cmd.Flags().String("listen", "", "the address to answer on (default $STOKE_LISTEN, or 127.0.0.1:8888, or a free port if that is taken)")
	config := server.Defaults()
	sandboxFlags(cmd.Flags(), &config)
	buildFlags(cmd.Flags(), &config)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		for _, name := range []string{"server", "token", "data-dir", "kube-context", "installation"} {
			if cmd.Flags().Changed(name) {
				return usagef("dev runs a throwaway server of its own, and takes no --%s; use 'stoke deploy' for any other", name)
			}
		}
		files := envFiles(d.function)
		if len(files) == 0 {
			d.dotenv = dotenvOf(args[0])
			files = []string{d.dotenv}
		}
		changes, err := watchPath(args[0], files)
		if err != nil {
			return pathError(err)
		}
		defer changes.close()

		config.Listen = cmp.Or(*listen, os.Getenv("STOKE_LISTEN"), freeOrAny(config.Listen))
		config.APIListen, config.Log = "127.0.0.1:0", a.logger(slog.LevelError)
		config.DrainTimeout, config.AllowAllLocal = devDrain, true
		if config.DataDir, err = os.MkdirTemp("", "stoke-dev-"); err != nil {
			return err
		}
		defer os.RemoveAll(config.DataDir)
		if cache, err := os.UserCacheDir(); err == nil {
			config.CacheDir = filepath.Join(cache, "stoke")
		}

		ctx, stop := context.WithCancel(cmd.Context())
		defer stop()
		var developErr error
		err = server.Run(ctx, config, func(contact datadir.Contact) {
			defer stop()
			a.server, a.token, a.dataDir = contact.API, contact.Token, config.DataDir
			developErr = a.develop(ctx, d, args[0], changes)
		})
		return errors.Join(developErr, err)
	}
	return cmd
}

// dotenvOf returns the path of the .env in a directory, or beside a file.
func dotenvOf(path string) string {
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		path = filepath.Dir(path)
	}
	return filepath.Join(path, ".env")
}

// devDrain is short: whoever stops a throwaway server does not want to wait.
const devDrain = 2 * time.Second

// freeOrAny returns an address if it is free, or else one for any port.
func freeOrAny(address string) string {
	listener, err := net.Listen("tcp", address)
	if err != nil || listener.Close() != nil {
		return "127.0.0.1:0"
	}
	return address
}

// develop deploys path now and after each change, until ctx ends.
func (a *app) develop(ctx context.Context, d *deployment, path string, changes *watcher) error {
	name, err := d.nameFor(path)
	if err != nil {
		return err
	}
	if err := a.connect(ctx); err != nil {
		return err
	}

	var logs sync.WaitGroup
	defer logs.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	following, announced := false, false
	for {
		url, err := a.quietly().deploy(ctx, d, path)
		switch {
		case ctx.Err() != nil:
			return nil
		case errors.As(err, new(usageError)):
			return err
		case err != nil:
			a.fail(err)
			a.notef("Waiting for %s to change.", path)
		case announced:
			a.notef("Reloaded %s.", name)
		default:
			announced = true
			fmt.Fprintln(a.out, url)
			a.noteConsole(ctx, name)
			a.notef("Watching for changes. Press Ctrl-C to stop. Other commands reach this server with --data-dir %s", a.dataDir)
		}
		if _, err := a.client.Functions(a.namespace).Get(ctx, name); err == nil && !following {
			following = true
			logs.Go(func() { a.showLogs(ctx, name) })
		}
		if err := changes.next(ctx); ctx.Err() != nil {
			return nil
		} else if err != nil {
			return err
		}
	}
}

func (a *app) showLogs(ctx context.Context, function string) {
	toStderr := *a
	toStderr.out = a.errOut
	for entry, err := range a.client.Logs(ctx, a.namespace, function, client.LogOptions{Follow: true, Tail: new(1000)}) {
		if err == nil {
			toStderr.printLogEntry(entry, false)
		}
	}
}
