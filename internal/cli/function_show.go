package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/client"
	"github.com/stokefn/stoke/internal/condition"
	"github.com/stokefn/stoke/internal/kind"
)

func (a *app) getFunctionCode() *cobra.Command {
	cmd := &cobra.Command{Use: "get NAME", Short: "Print a function's code", Example: "  stoke fn get hello > hello.js"}
	return runOn(a, cmd, func(ctx context.Context, fn *v1.Function) error {
		pkg, err := a.packageOf(ctx, fn)
		if err != nil {
			return err
		}
		content, err := a.openCode(ctx, pkg, kind.CodeOf(pkg))
		if err != nil {
			return err
		}
		return a.save(content, "")
	})
}

func (a *app) describeFunction() *cobra.Command {
	cmd := &cobra.Command{Use: "describe NAME", Short: "Show a function's settings, status, routes and instances", Example: "  stoke fn describe hello"}
	return runOn(a, cmd, func(ctx context.Context, fn *v1.Function) error {
		routes, err := a.describeRoutes(ctx, fn)
		if err != nil {
			return err
		}
		instances, err := a.client.Instances(ctx, a.namespace, client.InstanceOptions{Function: fn.Name})
		if err != nil {
			return err
		}
		var live []string
		for _, in := range instances {
			live = append(live, fmt.Sprintf("%s (%s, %s, %s)", in.Name, in.Version, in.State, age(in.Started)))
		}
		variables, sources := describeValues(fn)
		var latest, health, image string
		if kind.IsContainer(&fn.Spec) {
			image = containerOf(fn).Image
		}
		if fn.Status.LatestVersion != fn.Status.Version {
			latest = fn.Status.LatestVersion
		}
		if healthy := condition.Of(fn, v1.ConditionHealthy); healthy.IsFalse() {
			health = describeState(healthy)
		}
		return printFields(a.out,
			[2]string{"Name", fn.Name},
			[2]string{"Namespace", fn.Namespace},
			[2]string{"Labels", pairs(fn.Labels)},
			[2]string{"Status", describeState(condition.Ready(fn))},
			[2]string{"Unhealthy", health},
			[2]string{"Serving", cmp.Or(fn.Status.Version, "nothing")},
			[2]string{"Not serving", latest},
			[2]string{"Image", image},
			[2]string{"Environment", fn.Spec.Environment.Name},
			[2]string{"Package", fn.Spec.Package.PackageRef.Name},
			[2]string{"Entry point", fn.Spec.Package.FunctionName},
			[2]string{"Variables", variables},
			[2]string{"Reads", sources},
			[2]string{"Scaling", describeScaling(fn)},
			[2]string{"Timeouts", fmt.Sprintf("%ds to answer, %ds to load, %ds idle", fn.Spec.FunctionTimeout, execution(fn).SpecializationTimeout, *fn.Spec.IdleTimeout)},
			[2]string{"Routes", cmp.Or(strings.Join(routes, "\n"), "none")},
			[2]string{"Instances", cmp.Or(strings.Join(live, "\n"), "none")},
		)
	})
}

func describeScaling(fn *v1.Function) string {
	e := execution(fn)
	text := fmt.Sprintf("%d to %d instances, requestsPerPod %d", e.MinScale, min(fn.Spec.Concurrency, cmp.Or(e.MaxScale, fn.Spec.Concurrency)), fn.Spec.RequestsPerPod)
	if fn.Spec.RetainPods > 0 {
		text += fmt.Sprintf(", retainPods %d", fn.Spec.RetainPods)
	}
	if fn.Spec.OnceOnly {
		text += ", onceOnly"
	}
	return text
}

func (a *app) describeRoutes(ctx context.Context, fn *v1.Function) ([]string, error) {
	info, err := a.client.Info(ctx)
	if err != nil {
		return nil, err
	}
	routes, err := list[*v1.HTTPTrigger](ctx, a, a.namespace)
	var lines []string
	for _, t := range routes {
		if kind.Uses(t, kind.Function, fn.Name) {
			lines = append(lines, fmt.Sprintf("%s %s (%s, %s)", routeMethods(t), routeURL(info, t), t.Name, standing(t).Reason))
		}
	}
	return lines, err
}

func (a *app) functionVersions() *cobra.Command {
	cmd := &cobra.Command{Use: "versions NAME", Short: "List a function's versions", Example: "  stoke fn versions hello"}
	output := formatFlag(cmd)
	return runOn(a, cmd, func(ctx context.Context, fn *v1.Function) error {
		found, err := a.client.FunctionVersions(a.namespace).List(ctx, client.ListOptions{LabelSelector: v1.FunctionLabel + "=" + fn.Name})
		if err != nil {
			return err
		}
		type version = *v1.FunctionVersion
		versions := slices.DeleteFunc(found.Items, func(v version) bool { return v.Spec.FunctionUID != fn.UID })
		slices.SortFunc(versions, func(x, y version) int { return cmp.Compare(x.Spec.Sequence, y.Spec.Sequence) })
		return printList(a.out, output, versions, withCommonColumns([]column[version]{
			{"SERVING", false, func(v version) any { return v.Name == fn.Status.Version }},
			{"DIGEST", false, func(v version) any { return fmt.Sprintf("%.19s", v.Spec.PackageDigest) }},
		}, false))
	})
}

func (a *app) functionLog() *cobra.Command {
	cmd := &cobra.Command{Use: "log NAME", Aliases: []string{"logs"}, Short: "Print a function's output", Example: "  stoke fn log hello --follow --detail"}
	var opts client.LogOptions
	flags := cmd.Flags()
	flags.BoolVarP(&opts.Follow, "follow", "f", false, "go on printing lines as they are written")
	flags.StringVar(&opts.Instance, "pod", "", "print one instance's lines")
	opts.Tail = flags.Int("recordcount", 20, "how many of the last lines to print")
	detail := flags.BoolP("detail", "d", false, "show each line's time, version, instance and stream")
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
		if opts.Follow && ctx.Err() == nil {
			return errors.New("the server ended the log: it is stopping, or the token has ended")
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
		fmt.Fprintln(a.out, entry.Time.Format(logTime), entry.Version, cmp.Or(entry.Instance, "-"), entry.Stream, message)
	case entry.Stream == v1.StreamPlatform:
		fmt.Fprintln(a.out, "[stoke]", message)
	default:
		fmt.Fprintln(a.out, message)
	}
}

const logTime = "2006-01-02T15:04:05.000Z07:00"
