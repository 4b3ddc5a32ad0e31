package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/client"
)

func (a *app) functionLog() *cobra.Command {
	cmd := &cobra.Command{
		Use: "log NAME", Aliases: []string{"logs"}, Short: "Print or search a function's output",
		Example: "  stoke fn log hello --follow --detail\n  stoke fn log hello --since 1h --stream stderr --search timeout",
	}
	var opts client.LogOptions
	flags := cmd.Flags()
	flags.BoolVarP(&opts.Follow, "follow", "f", false, "go on printing lines as they are written")
	flags.StringVar(&opts.Instance, "pod", "", "print one instance's lines")
	flags.StringVar(&opts.Text, "search", "", "print the lines that hold this text, in any letter case")
	flags.StringVar(&opts.Stream, "stream", "", "print the lines of stdout, stderr or platform")
	flags.StringVar(&opts.Version, "version", "", "print one version's lines, by name or number")
	flags.StringVar(&opts.RequestID, "request-id", "", "print one request's lines, by its X-Fission-Request-ID or its event's id")
	moment := func(t *time.Time, name, usage string) {
		flags.Func(name, usage, func(text string) (err error) {
			*t, err = parseMoment(text, time.Now())
			return err
		})
	}
	moment(&opts.Since, "since", "print the lines from a `time` on: 10m or 2d ago, or 2026-01-02T15:04:05Z")
	moment(&opts.Until, "until", "print the lines before a `time`")
	opts.Tail = flags.Int("recordcount", 20, "how many of the last lines that match to print")
	detail := flags.BoolP("detail", "d", false, "show each line's time, version, instance, stream and request id")
	reverse := flags.BoolP("reverse", "r", false, "print the newest line first")
	flags.Bool("all-pods", false, "accepted for Fission's sake: all instances are shown unless --pod is given")
	flags.String("dbtype", "", "accepted for Fission's sake: the server has one store of logs")
	output := formatFlag(cmd)

	return runOn(a, cmd, func(ctx context.Context, fn *v1.Function) error {
		if opts.Follow && (*reverse || output.structured()) {
			return usagef("--follow cannot be combined with --reverse or --output")
		}
		*detail = *detail || *output == "wide"
		var entries []v1.LogEntry
		for entry, err := range a.client.Logs(ctx, a.namespace, fn.Name, opts) {
			switch {
			case ctx.Err() != nil && opts.Follow:
				return nil
			case err != nil:
				return err
			case opts.Follow:
				a.printLogEntry(entry, *detail)
			default:
				entries = append(entries, entry)
			}
		}
		if opts.Follow && ctx.Err() == nil && (opts.Until.IsZero() || time.Now().Before(opts.Until)) {
			return errors.New("the server ended the log: it is stopping, its store of logs failed, or the token has ended")
		}
		if *reverse {
			slices.Reverse(entries)
		}
		if output.structured() {
			return printList(a.out, output, entries, nil)
		}
		for _, entry := range entries {
			a.printLogEntry(entry, *detail)
		}
		return nil
	})
}

func (a *app) printLogEntry(entry v1.LogEntry, detail bool) {
	message := entry.Message
	if isTerminal(a.out) {
		message = printable(message)
	}
	switch {
	case detail:
		fmt.Fprintln(a.out, entry.Time.Format(logTime), entry.Version, cmp.Or(entry.Instance, "-"), entry.Stream, cmp.Or(entry.RequestID, "-"), message)
	case entry.Stream == v1.StreamPlatform:
		fmt.Fprintln(a.out, "[stoke]", message)
	default:
		fmt.Fprintln(a.out, message)
	}
}

const logTime = "2006-01-02T15:04:05.000Z07:00"

// parseMoment reads a time, which is local unless it says otherwise, or how long before now it was.
func parseMoment(text string, now time.Time) (time.Time, error) {
	if ago, err := time.ParseDuration(text); err == nil && ago >= 0 {
		return now.Add(-ago), nil
	}
	if days, err := strconv.ParseUint(strings.TrimSuffix(text, "d"), 10, 16); err == nil && strings.HasSuffix(text, "d") {
		return now.AddDate(0, 0, -int(days)), nil
	}
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly} {
		if t, err := time.ParseInLocation(layout, strings.Replace(text, " ", "T", 1), now.Location()); err == nil {
			return t, nil
		}
	}
	return time.Time{}, errors.New("want how long ago, such as 10m or 2d, or a time, such as 2026-01-02T15:04:05Z")
}
