package command

import (
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// ParseDuration is like time.ParseDuration, but ignores letter case and also accepts a whole number of days, such as "7d".
func ParseDuration(text string) (time.Duration, error) {
	text = strings.ToLower(text)
	count, inDays := strings.CutSuffix(text, "d")
	days, err := strconv.ParseUint(count, 10, 16)
	if inDays && err == nil {
		return time.Duration(days) * 24 * time.Hour, nil
	}
	d, err := time.ParseDuration(text)
	if err != nil {
		return 0, errors.New("want a duration such as 90s, 12h or 7d")
	}
	return d, nil
}

// AllowDays makes every time.Duration flag of cmd and its subcommands accept days, as [ParseDuration] does.
func AllowDays(cmd *cobra.Command) {
	for _, flags := range []*pflag.FlagSet{cmd.Flags(), cmd.PersistentFlags()} {
		flags.VisitAll(func(f *pflag.Flag) {
			if f.Value.Type() == "duration" {
				f.Value = durationWithDays{f.Value}
			}
		})
	}
	for _, child := range cmd.Commands() {
		AllowDays(child)
	}
}

// A durationWithDays wraps the value of a time.Duration flag, and parses its text with [ParseDuration].
type durationWithDays struct{ pflag.Value }

func (v durationWithDays) Set(text string) error {
	d, err := ParseDuration(text)
	if err != nil {
		return err
	}
	return v.Value.Set(d.String())
}
