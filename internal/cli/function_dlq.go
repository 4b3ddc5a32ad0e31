package cli

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/client"
)

var letterColumns = []column[v1.DeadLetter]{
	{"ID", false, func(l v1.DeadLetter) any { return l.ID }},
	{"FUNCTION", false, func(l v1.DeadLetter) any { return l.Function }},
	{"SOURCE", true, func(l v1.DeadLetter) any { return l.Source }},
	{"REASON", false, func(l v1.DeadLetter) any { return l.Reason }},
	{"ATTEMPTS", false, func(l v1.DeadLetter) any { return l.Attempts }},
	{"DIED", false, func(l v1.DeadLetter) any { return ago(l.Died) }},
	{"MESSAGE", true, func(l v1.DeadLetter) any { return l.Message }},
}

func (a *app) letterCommands() *cobra.Command {
	return group("dlq", "See, deliver again and delete the events that were given up on", nil, a.listLetters(), a.showLetter(), a.redriveLetters(), a.purgeLetters())
}

// runOnLetters makes cmd act on the dead letters that an id and --function select.
func (a *app) runOnLetters(cmd *cobra.Command, do func(context.Context, client.DeadLetterOptions) error) *cobra.Command {
	var opts client.DeadLetterOptions
	flags := cmd.Flags()
	flags.StringVar(&opts.ID, "id", "", "one event's id, which may also be given as an argument")
	flags.StringVar(&opts.Function, "function", "", "only those of this function")
	cmd.Args = atMost(1)
	cmd.RunE = a.run(func(ctx context.Context, args []string) error {
		if len(args) > 0 && opts.ID != "" && opts.ID != args[0] {
			return usagef("two ids were given, %q and %q", opts.ID, args[0])
		} else if len(args) > 0 {
			opts.ID = args[0]
		}
		// A variable that is not set must not select them all.
		if (opts.ID == "" && (len(args) > 0 || flags.Changed("id"))) || (opts.Function == "" && flags.Changed("function")) {
			return usagef("the id or the function is empty")
		}
		return do(ctx, opts)
	})
	return cmd
}

func (a *app) listLetters() *cobra.Command {
	cmd := &cobra.Command{Use: "list", Aliases: []string{"ls"}, Short: "List dead letters, oldest first", Example: "  stoke fn dlq list --function resize -o wide"}
	limit, output := cmd.Flags().Int("limit", 100, "the most to list"), formatFlag(cmd)
	return a.runOnLetters(cmd, func(ctx context.Context, opts client.DeadLetterOptions) error {
		letters, err := a.client.DeadLetters(ctx, a.namespace, opts, *limit)
		if err != nil {
			return err
		} else if len(letters) == *limit {
			defer a.notef("there may be more; raise --limit")
		}
		return printList(a.out, output, letters, letterColumns)
	})
}

func (a *app) showLetter() *cobra.Command {
	cmd := &cobra.Command{Use: "show ID", Aliases: []string{"get"}, Short: "Show a dead letter's request, and why it failed", Example: "  stoke fn dlq show ID -o json"}
	output := formatFlag(cmd)
	credentials := cmd.Flags().Bool("show-credentials", false, "show the request's query, and headers such as Authorization, Cookie and X-Api-Key")
	return a.runOnLetters(cmd, func(ctx context.Context, opts client.DeadLetterOptions) error {
		if opts.ID == "" {
			return usagef("give the event's id, as an argument or with --id")
		}
		get := a.client.DeadLetter
		if *credentials {
			get = a.client.DeadLetterWithCredentials
		}
		l, err := get(ctx, a.namespace, opts.ID)
		if err != nil {
			return err
		} else if output.structured() {
			return output.encode(a.out, l)
		}
		const shown = 4000
		var headers strings.Builder
		_ = l.Request.Header.Write(&headers)
		fields := [][2]string{
			{"Id", l.ID}, {"Function", l.Function}, {"Source", l.Source}, {"Accepted", instant(l.Accepted)}, {"Died", instant(l.Died)},
			{"Attempts", strconv.Itoa(l.Attempts)}, {"Reason", l.Reason}, {"Message", l.Message},
			{"Request", l.Request.Method + " " + l.Request.URL}, {"Headers", strings.TrimSpace(strings.ReplaceAll(headers.String(), "\r", ""))},
			{"Body", excerpt(l.Request.Body, shown)},
		}
		if l.Response != nil {
			fields = append(fields, [2]string{"Response", fmt.Sprint(l.Response.Status, " ", excerpt(l.Response.Body, shown))})
		}
		if strings.Contains(l.Request.URL+headers.String(), "(hidden)") {
			a.notef("--show-credentials shows the hidden values")
		}
		return printFields(a.out, fields...)
	})
}

func (a *app) redriveLetters() *cobra.Command {
	cmd := &cobra.Command{
		Use: "redrive [ID]", Short: "Deliver dead letters again, with all their attempts",
		Example: "  stoke fn dlq redrive ID\n  stoke fn dlq redrive --function resize\n  stoke fn dlq redrive --all",
	}
	return a.runOnChosenLetters(cmd, "redriven", (*client.Client).RedriveDeadLetters)
}

func (a *app) purgeLetters() *cobra.Command {
	cmd := &cobra.Command{Use: "purge [ID]", Short: "Delete dead letters", Example: "  stoke fn dlq purge ID\n  stoke fn dlq purge --function resize\n  stoke fn dlq purge --all"}
	return a.runOnChosenLetters(cmd, "purged", (*client.Client).PurgeDeadLetters)
}

func (a *app) runOnChosenLetters(cmd *cobra.Command, done string, do func(*client.Client, context.Context, string, client.DeadLetterOptions) (int, error)) *cobra.Command {
	all := cmd.Flags().Bool("all", false, "every one in the namespace")
	return a.runOnLetters(cmd, func(ctx context.Context, opts client.DeadLetterOptions) error {
		if opts.All = *all; opts == (client.DeadLetterOptions{}) || (opts.ID != "" && *all) {
			return usagef("give one of an id, --function and --all")
		}
		n, err := do(a.client, ctx, a.namespace, opts)
		if err == nil {
			fmt.Fprintln(a.out, n, done)
		}
		return err
	})
}
