package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/kind"
)

// This file holds what is the same for timers, message queue triggers and watches.

// targetSettings adds the flags that say what a trigger calls.
func targetSettings[T v1.Object](cmd *cobra.Command) *settings[T] {
	s := newSettings[T](cmd.Flags())
	function := s.flags.String("function", "", "the function to call: NAME, NAME:VERSION or NAME:ALIAS")
	s.on("function", func(t T) error {
		*kind.Target(t) = referenceTo(*function)
		return nil
	})
	versionSettings(s)
	s.metadata()
	return s
}

func versionSettings[T v1.Object](s *settings[T]) {
	version := s.flags.String("function-version", "", `pin the call to a version, by name or number; "" follows the one that serves`)
	s.on("function-version", func(t T) error {
		ref := kind.Target(t)
		ref.Version, ref.Alias = kind.VersionName(ref.Name, *version), ""
		return nil
	})
	alias := s.flags.String("function-alias", "", "pin the call to an alias")
	s.on("function-alias", func(t T) error {
		if ref := kind.Target(t); *version == "" || *alias == "" {
			ref.Version, ref.Alias = kind.VersionName(ref.Name, *version), *alias
			return nil
		}
		return errors.New("cannot be combined with --function-version")
	})
}

func referenceTo(target string) v1.FunctionReference {
	callee := kind.CalleeOf(target)
	if callee.IsVersion() {
		return v1.FunctionReference{Name: callee.Function, Version: callee.Pin}
	}
	return v1.FunctionReference{Name: callee.Function, Alias: callee.Pin}
}

// consumerColumns are those of a trigger that has a source to keep up with.
func consumerColumns[T v1.Object](status func(T) *v1.ConsumerStatus) []column[T] {
	return []column[T]{
		{"LAG", false, func(t T) any { return status(t).Lag }},
		{"ERROR_AGE", false, func(t T) any { return ago(status(t).LastErrorTime.Time) }},
		{"LAST_ERROR", true, func(t T) any { return status(t).LastError }},
	}
}

// describeTriggers has a line for each of a function's triggers, but for its routes.
func (a *app) describeTriggers(ctx context.Context, fn *v1.Function) (lines []string, err error) {
	for _, k := range []*kind.Kind{kind.TimeTrigger, kind.QueueTrigger, kind.WatchTrigger} {
		triggers, err := a.listKind(ctx, k, fn.Namespace)
		if err != nil {
			return nil, err
		}
		for _, t := range calling(fn.Name, triggers) {
			var source string
			switch t := t.(type) {
			case timer:
				source = t.Spec.Cron
			case queueTrigger:
				source = t.Spec.MessageQueueType + " " + t.Spec.Topic
			case watchTrigger:
				source = t.Spec.Type
			}
			lines = append(lines, fmt.Sprintf("%s: %s (%s)", title(t), source, standing(t).Reason))
		}
	}
	return lines, nil
}
