package cli

import (
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// parseDuration is time.ParseDuration, with days.
func parseDuration(text string) (time.Duration, error) {
	text = strings.ToLower(text)
	count, inDays := strings.CutSuffix(text, "d")
	if days, err := strconv.ParseUint(count, 10, 16); inDays && err == nil {
		return time.Duration(days) * 24 * time.Hour, nil
	}
	d, err := time.ParseDuration(text)
	if err != nil {
		return 0, errors.New("want a duration such as 90s, 12h or 7d")
	}
	return d, nil
}

// allowDays has every flag that is a time.Duration, at and below cmd, take days as the others do.
func allowDays(cmd *cobra.Command) {
	for _, flags := range []*pflag.FlagSet{cmd.Flags(), cmd.PersistentFlags()} {
		flags.VisitAll(func(f *pflag.Flag) {
			if f.Value.Type() == "duration" {
				f.Value = withDays{f.Value}
			}
		})
	}
	for _, child := range cmd.Commands() {
		allowDays(child)
	}
}

type withDays struct{ pflag.Value }

func (v withDays) Set(text string) error {
	d, err := parseDuration(text)
	if err != nil {
		return err
	}
	return v.Value.Set(d.String())
}
