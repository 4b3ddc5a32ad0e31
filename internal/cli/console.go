package cli

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/cli/command"
	"github.com/stokefn/stoke/internal/console"
)

// signInLinkLifetime is short because the link is passed to a browser as an argument, which other users of the machine can see.
const signInLinkLifetime = 5 * time.Minute

func newConsoleCommand(a *command.App) *cobra.Command {
	cmd := &cobra.Command{
		Use:               "console [FUNCTION]",
		Short:             "Open the web console, signed in",
		Long:              "Open the web console in a browser, signed in with this command's token.\nIf no browser can be opened, print a link that works once, for 5 minutes.",
		Example:           "  stoke console\n  stoke console hello --print",
		Args:              command.MaxArgs(1),
		ValidArgsFunction: command.CompleteNames[*v1.Function](a),
	}
	onlyPrint := cmd.Flags().Bool("print", false, "print the link instead of opening a browser")
	cmd.RunE = a.RunConnected(func(ctx context.Context, args []string) error {
		var function string
		if len(args) > 0 {
			function = args[0]
			if _, err := command.Get[*v1.Function](ctx, a, function); err != nil {
				return err
			}
		}
		link, err := console.SignInLink(ctx, a.ClientConfig, a.Namespace, function, signInLinkLifetime)
		if err != nil {
			return err
		}
		if !*onlyPrint && command.OpenBrowser(link) {
			a.Notef("Opened the console in your browser. If it did not appear, add --print.")
		} else {
			fmt.Fprintln(a.Out, link)
			a.Notef("Open this link within 5 minutes. It works only once.")
		}
		if a.KubeContext() != "" {
			a.Notef("Forwarding a port to the cluster. Press Ctrl-C to stop.")
			<-ctx.Done()
		}
		return nil
	})
	return cmd
}

// printConsoleLink prints a sign-in link to a function's page in the console. The link lasts as long as a console session.
func printConsoleLink(ctx context.Context, a *command.App, function string) {
	link, err := console.SignInLink(ctx, a.ClientConfig, a.Namespace, function, console.SessionLifetime)
	if err == nil {
		a.Notef("Console: %s", link)
	} else if ctx.Err() == nil {
		a.Warnf("cannot create a link to the console: %v", err)
	}
}
