// Package schedule says when a cron expression is due.
//
// Clocks that change are treated as cron(8) treats them. An expression that names
// its hours is due once for each: at the change if that skips the time, and the first
// time round if it repeats it. One for every hour follows the time that really passes.
package schedule

import (
	"errors"
	"strings"
	"time"
	_ "time/tzdata" // images and small hosts have no zones

	cron "github.com/netresearch/go-cron"
)

var parser = cron.MustNewParser(cron.SecondOptional | cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow | cron.Descriptor | cron.DowOrDom).
	WithMinEveryInterval(0).WithMaxSearchYears(9) // leap days can be eight years apart

// A Schedule is a parsed expression.
type Schedule struct {
	every time.Duration
	// fields are matched against the wall clock of zone, as if that were UTC.
	fields *cron.SpecSchedule
	zone   *time.Location
}

// Parse reads five fields, six with seconds first, or a word such as @daily or @every 90s.
// CRON_TZ=ZONE or TZ=ZONE may come first; without it the zone is this process's.
func Parse(expression string) (*Schedule, error) {
	words := strings.Fields(expression)
	for i, word := range words {
		if name, zone, found := strings.Cut(word, "="); found {
			words[i] = strings.ToUpper(name) + "=" + zone
		} else {
			words[i] = strings.ToLower(word)
		}
	}
	parsed, err := parser.Parse(strings.Join(words, " "))
	if err != nil {
		return nil, explain(err, words)
	}
	switch parsed := parsed.(type) {
	case cron.ConstantDelaySchedule:
		if interval, _ := time.ParseDuration(words[len(words)-1]); interval <= 0 {
			return nil, errors.New("@every needs a time that is more than zero")
		}
		return &Schedule{every: max(parsed.Delay.Truncate(time.Second), time.Second), zone: time.Local}, nil
	case *cron.SpecSchedule:
		fields := *parsed
		fields.Location = time.UTC
		if s := (&Schedule{fields: &fields, zone: parsed.Location}); !s.Next(time.Now()).IsZero() {
			return s, nil
		}
	}
	return nil, errors.New("it would never be due")
}

// explain rewords those of the parser's errors that speak of its own options and parts.
func explain(err error, words []string) error {
	switch text := err.Error(); {
	case len(words) == 1 && !strings.ContainsAny(words[0], "@="):
		return errors.New("want five fields, six with seconds first, or a word such as @daily")
	case strings.Contains(text, "time zone"):
		return errors.New("the time zone is not known; want a name such as Europe/Berlin")
	case strings.Contains(text, " option"), strings.Contains(text, "strconv."):
		return errors.New("a field takes numbers, names, '*', '?', ',', '-' and '/', and not L, W, H or '#'")
	}
	return err
}

// Next returns the first time after another, in the schedule's zone, or zero if there is none.
func (s *Schedule) Next(after time.Time) time.Time {
	from := after.Truncate(time.Second).In(s.zone)
	if s.every > 0 {
		return from.Add(s.every)
	}
	const allHours = 1<<24 - 1
	namesHours := s.fields.Hour&allHours != allHours

	// Each turn looks within one period in which the zone keeps its offset.
	for within := from; ; {
		start, end := within.ZoneBounds()
		offset := offsetAt(within)
		wall := s.fields.Next(from.UTC().Add(offset))
		if wall.IsZero() {
			return wall
		}
		next := wall.Add(-offset).In(s.zone)
		switch {
		case end.IsZero() || next.Before(end):
			repeatedUntil := start.Add(offsetAt(start.Add(-time.Second)) - offset)
			if !namesHours || !next.Before(repeatedUntil) {
				return next
			}
			from = repeatedUntil.Add(-time.Second)
		case namesHours && next.Before(end.Add(offsetAt(end)-offset)):
			return end
		default:
			from, within = end.Add(-time.Second), end
		}
	}
}

func offsetAt(t time.Time) time.Duration {
	_, seconds := t.Zone()
	return time.Duration(seconds) * time.Second
}

// Latest returns the last time that is not after now, given one such time.
func (s *Schedule) Latest(first, now time.Time) time.Time {
	if s.every > 0 {
		return first.Add(now.Sub(first).Truncate(s.every))
	}
	// Looking back ever further is quick however long ago first was.
	latest := first
	for back := time.Second; back < now.Sub(first); back *= 2 {
		if next := s.Next(now.Add(-back)); !next.IsZero() && !next.After(now) {
			latest = next
			break
		}
	}
	for next := s.Next(latest); !next.IsZero() && !next.After(now); next = s.Next(next) {
		latest = next
	}
	return latest
}

// Upcoming returns the first n times after another.
func (s *Schedule) Upcoming(after time.Time, n int) (times []time.Time) {
	for next := s.Next(after); len(times) < n && !next.IsZero(); next = s.Next(next) {
		times = append(times, next)
	}
	return times
}

// IsInterval reports whether the times depend on when the first was, as those of @every do.
func (s *Schedule) IsInterval() bool { return s.every > 0 }
