package command

import (
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"
)

// AddTimeFlag adds a flag that takes either an age or a date, and sets t.
func AddTimeFlag(flags *pflag.FlagSet, t *time.Time, name, usage string) {
	flags.Func(name, usage, func(text string) (err error) {
		*t, err = parseTime(text, time.Now())
		return err
	})
}

// parseTime parses an age, such as "10m" or "2d", or a date and time. A date with no zone is in the zone of now.
func parseTime(text string, now time.Time) (time.Time, error) {
	if ago, err := time.ParseDuration(text); err == nil && ago >= 0 {
		return now.Add(-ago), nil
	}
	count, inDays := strings.CutSuffix(text, "d")
	days, err := strconv.ParseUint(count, 10, 16)
	if inDays && err == nil {
		return now.AddDate(0, 0, -int(days)), nil
	}
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly} {
		if t, err := time.ParseInLocation(layout, strings.Replace(text, " ", "T", 1), now.Location()); err == nil {
			return t, nil
		}
	}
	return time.Time{}, errors.New("want how long ago, such as 10m or 2d, or a time, such as 2026-01-02T15:04:05Z")
}
