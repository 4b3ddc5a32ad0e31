// Package schedule parses cron expressions and computes the times at which they are due.
//
// Clock changes, such as daylight saving time, are handled as cron(8) handles them. An expression that lists
// specific hours is due once for each listed time. If a clock change skips that time, the expression is due
// at the moment of the change. If a clock change repeats that time, only the first occurrence is due.
// An expression that matches every hour follows elapsed time, so it is also due in a repeated hour.
package schedule

import (
	"errors"
	"strings"
	"time"
	_ "time/tzdata" // container images and minimal hosts have no time zone database

	cron "github.com/netresearch/go-cron"
)

const parserOptions = cron.SecondOptional | cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow | cron.Descriptor | cron.DowOrDom

// The parser searches nine years ahead for a match, because two leap days can be eight years apart.
var parser = cron.MustNewParser(parserOptions).WithMinEveryInterval(0).WithMaxSearchYears(9)

// A Schedule is a parsed cron expression.
type Schedule struct {
	// interval is the period of an @every expression. It is zero for every other expression.
	interval time.Duration
	// fields holds the cron fields. It works in UTC, so that the cron library never sees a clock change.
	// Next converts between UTC and the wall clock of zone.
	fields *cron.SpecSchedule
	zone   *time.Location
}

// Parse parses a cron expression: five fields, six fields with seconds first, or a descriptor such as @daily or @every 90s.
// The expression may start with CRON_TZ=ZONE or TZ=ZONE. The default is the time zone of this process.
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
		return nil, rewordError(err, words)
	}
	switch parsed := parsed.(type) {
	case cron.ConstantDelaySchedule:
		if interval, _ := time.ParseDuration(words[len(words)-1]); interval <= 0 {
			return nil, errors.New("@every needs a duration that is more than zero, such as 90s")
		}
		rounded := max(parsed.Delay.Truncate(time.Second), time.Second)
		return &Schedule{interval: rounded, zone: time.Local}, nil
	case *cron.SpecSchedule:
		fields := *parsed
		fields.Location = time.UTC
		schedule := &Schedule{fields: &fields, zone: parsed.Location}
		if !schedule.Next(time.Now()).IsZero() {
			return schedule, nil
		}
	}
	return nil, errors.New("it would never be due")
}

// rewordError replaces parser errors that mention the cron library's options or internals with messages for users.
func rewordError(err error, words []string) error {
	text := err.Error()
	switch {
	case len(words) == 1 && !strings.ContainsAny(words[0], "@="):
		return errors.New("want five fields, six with seconds first, or a word such as @daily")
	case strings.Contains(text, "time zone"):
		return errors.New("the time zone is not known; want a name such as Europe/Berlin")
	case strings.Contains(text, " of range ("):
		// The library calls every number a range, as in "end of range (61) above maximum (59)".
		_, problem, _ := strings.Cut(text, " of range ")
		return errors.New("a field has a number " + problem)
	case strings.Contains(text, " option"), strings.Contains(text, "strconv."):
		return errors.New("a field takes numbers, names, '*', '?', ',', '-' and '/', and not L, W, H or '#'")
	}
	return err
}

// Next returns the first due time that is later than after, in the schedule's time zone.
// It returns the zero time if the schedule is never due again.
func (s *Schedule) Next(after time.Time) time.Time {
	from := after.Truncate(time.Second).In(s.zone)
	if s.interval > 0 {
		return from.Add(s.interval)
	}
	const allHours = 1<<24 - 1
	hasSpecificHours := s.fields.Hour&allHours != allHours

	// Each iteration searches one period between two clock changes, in which the zone's UTC offset is constant.
	inPeriod := from
	for {
		start, end := inPeriod.ZoneBounds()
		offset := offsetAt(inPeriod)
		wallClock := s.fields.Next(from.UTC().Add(offset))
		if wallClock.IsZero() {
			return wallClock
		}
		next := wallClock.Add(-offset).In(s.zone)
		switch {
		case end.IsZero() || next.Before(end):
			// If clocks went back at the start of this period, wall-clock times occur a second time until repeatedUntil.
			repeatedUntil := start.Add(offsetAt(start.Add(-time.Second)) - offset)
			if !hasSpecificHours || !next.Before(repeatedUntil) {
				return next
			}
			from = repeatedUntil.Add(-time.Second)
		case hasSpecificHours && next.Before(end.Add(offsetAt(end)-offset)):
			// Clocks go forward at the end of this period and skip the matching time, so the schedule is due at the change.
			return end
		default:
			from = end.Add(-time.Second)
			inPeriod = end
		}
	}
}

// offsetAt returns how far the time zone of t is ahead of UTC at that instant.
func offsetAt(t time.Time) time.Duration {
	_, seconds := t.Zone()
	return time.Duration(seconds) * time.Second
}

// Latest returns the most recent due time that is not after now.
// The argument first must be a due time that is not after now. The search starts from it.
func (s *Schedule) Latest(first, now time.Time) time.Time {
	if s.interval > 0 {
		return first.Add(now.Sub(first).Truncate(s.interval))
	}
	// Double the distance back from now until it covers a due time. This stays fast even if first was long ago.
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

// Upcoming returns the next n due times that are later than after.
func (s *Schedule) Upcoming(after time.Time, n int) (times []time.Time) {
	for next := s.Next(after); len(times) < n && !next.IsZero(); next = s.Next(next) {
		times = append(times, next)
	}
	return times
}

// IsInterval reports whether the schedule is an @every interval, whose due times depend on when it started.
func (s *Schedule) IsInterval() bool { return s.interval > 0 }
