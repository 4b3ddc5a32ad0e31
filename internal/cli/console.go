package cli

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"time"

	"github.com/spf13/cobra"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/console"
)

// ticketLife is short, because other users of a machine can see a browser's arguments.
const ticketLife = 5 * time.Minute

func (a *app) consoleCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "console [FUNCTION]", Short: "Open the web console, signed in",
		Long:    "Open the web console in a browser, signed in with this command's token.\nIf no browser can be opened, print a link that works once, for 5 minutes.",
		Example: "  stoke console\n  stoke console hello --print",
		Args:    atMost(1), ValidArgsFunction: completeNames[*v1.Function](a),
	}
	onlyPrint := cmd.Flags().Bool("print", false, "print the link, and open no browser")
	cmd.RunE = a.run(func(ctx context.Context, args []string) error {
		var function string
		if len(args) > 0 {
			function = args[0]
			if _, err := get[*v1.Function](ctx, a, function); err != nil {
				return err
			}
		}
		link, err := console.Link(ctx, a.config, a.namespace, function, ticketLife)
		if err != nil {
			return err
		}
		if !*onlyPrint && openBrowser(link) {
			a.notef("Opened the console in your browser. If it did not appear, add --print.")
		} else {
			fmt.Fprintln(a.out, link)
			a.notef("Open this link within 5 minutes. It signs one browser in.")
		}
		if a.chosenContext() != "" {
			a.notef("Forwarding a port to the cluster. Press Ctrl-C to stop.")
			<-ctx.Done()
		}
		return nil
	})
	return cmd
}

// noteConsole prints a link to a function's page, for whenever it may be wanted.
func (a *app) noteConsole(ctx context.Context, function string) {
	if link, err := console.Link(ctx, a.config, a.namespace, function, console.SessionLife); err == nil {
		a.notef("Console: %s", link)
	} else if ctx.Err() == nil {
		a.warnf("there is no link to the console: %v", err)
	}
}

// openBrowser reports whether a browser seems to have taken a link.
func openBrowser(link string) bool {
	var cmd *exec.Cmd
	switch chosen := os.Getenv("BROWSER"); {
	case chosen != "":
		cmd = exec.Command(chosen, link)
	case runtime.GOOS == "darwin":
		cmd = exec.Command("open", link)
	case runtime.GOOS == "windows":
		cmd = exec.Command("rundll32", "url.dll,FileProtocolHandler", link)
	case os.Getenv("DISPLAY")+os.Getenv("WAYLAND_DISPLAY") != "":
		cmd = exec.Command("xdg-open", link)
	default:
		return false
	}
	if cmd.Start() != nil {
		return false
	}
	ended := make(chan error, 1)
	go func() { ended <- cmd.Wait() }()
	select {
	case err := <-ended:
		return err == nil
	case <-time.After(2 * time.Second): // it may be the browser itself, which goes on
		return true
	}
}
