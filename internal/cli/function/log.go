package function

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/client"
	"github.com/stokefn/stoke/internal/cli/command"
)

func newLogCommand(a *command.App) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "log NAME",
		Aliases: []string{"logs"},
		Short:   "Print or search a function's output",
		Example: "  stoke fn log hello --follow --detail\n  stoke fn log hello --since 1h --stream stderr --search timeout",
	}
	var opts client.LogOptions
	flags := cmd.Flags()
	flags.BoolVarP(&opts.Follow, "follow", "f", false, "keep printing lines as they are written")
	flags.StringVar(&opts.Instance, "pod", "", "print one instance's lines")
	flags.StringVar(&opts.Text, "search", "", "print the lines that contain this text, in any letter case")
	flags.StringVar(&opts.Stream, "stream", "", "print the lines of stdout, stderr or platform")
	flags.StringVar(&opts.Version, "version", "", "print one version's lines, by name or number")
	flags.StringVar(&opts.RequestID, "request-id", "", "print one request's lines, by its X-Fission-Request-ID or the id of its event or workflow run")
	command.AddTimeFlag(flags, &opts.Since, "since", "print the lines since a `time`: an age such as 10m or 2d, or a date such as 2026-01-02T15:04:05Z")
	command.AddTimeFlag(flags, &opts.Until, "until", "print the lines before a `time`")
	opts.Tail = flags.Int("recordcount", 20, "how many of the newest matching lines to print")
	detail := flags.BoolP("detail", "d", false, "show each line's time, version, instance, stream and request id")
	reverse := flags.BoolP("reverse", "r", false, "print the newest line first")
	flags.Bool("all-pods", false, "ignored, because all instances are shown unless --pod is given; accepted for compatibility with Fission")
	flags.String("dbtype", "", "ignored, because the server has one log store; accepted for compatibility with Fission")
	output := command.AddFormatFlag(cmd)

	return command.RunWithObject(a, cmd, func(ctx context.Context, fn *v1.Function) error {
		if opts.Follow && (*reverse || output.IsStructured()) {
			return command.Usagef("--follow cannot be combined with --reverse or --output")
		}
		*detail = *detail || *output == "wide"
		var entries []v1.LogEntry
		for entry, err := range a.Client.Logs(ctx, a.Namespace, fn.Name, opts) {
			switch {
			case ctx.Err() != nil && opts.Follow:
				return nil
			case err != nil:
				return err
			case opts.Follow:
				PrintLogEntry(a, entry, *detail)
			default:
				entries = append(entries, entry)
			}
		}
		expectsMore := opts.Until.IsZero() || time.Now().Before(opts.Until)
		if opts.Follow && ctx.Err() == nil && expectsMore {
			return errors.New("the server ended the log: the server is stopping, its log store failed, or the token expired or was revoked")
		}
		if *reverse {
			slices.Reverse(entries)
		}
		if output.IsStructured() {
			return command.PrintList(a.Out, output, entries, nil)
		}
		for _, entry := range entries {
			PrintLogEntry(a, entry, *detail)
		}
		return nil
	})
}

// PrintLogEntry prints one line of a function's log. With detail, it also prints the line's time and origin.
func PrintLogEntry(a *command.App, entry v1.LogEntry, detail bool) {
	message := entry.Message
	if command.IsTerminal(a.Out) {
		message = command.Printable(message)
	}
	switch {
	case detail:
		fmt.Fprintln(a.Out, entry.Time.Format(logTimeLayout), entry.Version, cmp.Or(entry.Instance, "-"), entry.Stream, cmp.Or(entry.RequestID, "-"), message)
	case entry.Stream == v1.StreamPlatform:
		fmt.Fprintln(a.Out, "[stoke]", message)
	default:
		fmt.Fprintln(a.Out, message)
	}
}

const logTimeLayout = "2006-01-02T15:04:05.000Z07:00"
