// Package trigger implements the commands for the sources of calls and events: route, timer, mqtrigger, topic and watch.
package trigger

import (
	"errors"

	"github.com/spf13/cobra"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/cli/command"
	"github.com/stokefn/stoke/internal/resource/kind"
)

// addTargetSettings adds the flags that timers, message queue triggers and watches share:
// the function to call, its version or alias, and labels and annotations.
func addTargetSettings[T v1.Object](cmd *cobra.Command) *command.Settings[T] {
	s := command.NewSettings[T](cmd.Flags())
	function := s.Flags.String("function", "", "the function to call: NAME, NAME:VERSION or NAME:ALIAS")
	s.On("function", func(t T) error {
		*kind.Target(t) = *kind.ParseCallee(*function).Reference()
		return nil
	})
	addVersionSettings(s)
	s.AddMetadataFlags()
	return s
}

// addVersionSettings adds the flags that pin a trigger to a version or an alias.
func addVersionSettings[T v1.Object](s *command.Settings[T]) {
	version := s.Flags.String("function-version", "", `always call this version, by name or number; "" calls whichever version is serving`)
	s.On("function-version", func(t T) error {
		ref := kind.Target(t)
		ref.Version = kind.VersionName(ref.Name, *version)
		ref.Alias = ""
		return nil
	})
	alias := s.Flags.String("function-alias", "", "call the version that this alias points to")
	s.On("function-alias", func(t T) error {
		if *version != "" && *alias != "" {
			return errors.New("cannot be combined with --function-version")
		}
		ref := kind.Target(t)
		ref.Version = kind.VersionName(ref.Name, *version)
		ref.Alias = *alias
		return nil
	})
}

// consumerColumns returns the lag and error columns of a trigger that consumes a stream of events.
func consumerColumns[T v1.Object](status func(T) *v1.ConsumerStatus) []command.Column[T] {
	return []command.Column[T]{
		command.NewColumn("LAG", func(t T) any { return status(t).Lag }),
		command.NewColumn("ERROR_AGE", func(t T) any { return command.FormatAgo(status(t).LastErrorTime.Time) }),
		command.NewWideColumn("LAST_ERROR", func(t T) any { return status(t).LastError }),
	}
}
