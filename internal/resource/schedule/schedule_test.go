package schedule_test

import (
	"flag"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/stokefn/stoke/internal/resource/schedule"
)

// Property tests generate the same cases in every run, unless -rapid.seed is given.
func init() { _ = flag.Set("rapid.seed", "1") }

func parse(t rapid.TB, expression string) *schedule.Schedule {
	s, err := schedule.Parse(expression)
	if err != nil {
		t.Fatalf("%q: %v", expression, err)
	}
	return s
}

func TestTimesFollowTheExpression(t *testing.T) {
	for _, c := range []struct{ name, expression, after, want string }{
		{"five fields", "TZ=UTC */20 3 * * *", "2027-01-01T03:20:00Z", "2027-01-01T03:40:00Z 2027-01-02T03:00:00Z"},
		{"seconds first", "TZ=UTC 15,45 * * * * ?", "2027-01-01T00:00:15.5Z", "2027-01-01T00:00:45Z 2027-01-01T00:01:15Z"},
		{"a day of the month or of the week", "TZ=UTC 0 0 13 * FRI", "2027-01-07T00:00:00Z", "2027-01-08T00:00:00Z 2027-01-13T00:00:00Z"},
		{"any case and spacing", " cron_tz=Asia/Tokyo\t@Daily\r\n", "2027-01-01T00:00:00Z", "2027-01-02T00:00:00+09:00"},
		{"a leap day after 2096", "TZ=UTC 0 0 29 feb *", "2096-03-01T00:00:00Z", "2104-02-29T00:00:00Z"},
		{"a skipped time is due at the change", "CRON_TZ=Europe/Berlin 30 2 * * *", "2027-03-27T12:00:00Z", "2027-03-28T03:00:00+02:00 2027-03-29T02:30:00+02:00"},
		{"several skipped times are due once", "CRON_TZ=Europe/Berlin 0,30 2,3 * * *", "2027-03-27T12:00:00Z", "2027-03-28T03:00:00+02:00 2027-03-28T03:30:00+02:00"},
		{"a repeated time is due once", "CRON_TZ=America/New_York 30 1 * * *", "2027-11-06T12:00:00Z", "2027-11-07T01:30:00-04:00 2027-11-08T01:30:00-05:00"},
		{"nor is it due after a start in the repeat", "CRON_TZ=America/New_York 30 1 * * *", "2027-11-07T01:10:00-05:00", "2027-11-08T01:30:00-05:00"},
		{"every hour includes the repeated one", "CRON_TZ=America/New_York @hourly", "2027-11-07T00:30:00-04:00", "2027-11-07T01:00:00-04:00 2027-11-07T01:00:00-05:00 2027-11-07T02:00:00-05:00"},
		{"every hour leaves out the skipped one", "CRON_TZ=Europe/Berlin 30 * * * *", "2027-03-28T01:00:00+01:00", "2027-03-28T01:30:00+01:00 2027-03-28T03:30:00+02:00"},
		{"a midnight that is skipped", "CRON_TZ=America/Santiago @midnight", "2027-09-04T12:00:00Z", "2027-09-05T01:00:00-03:00 2027-09-06T00:00:00-03:00"},
		{"a change of half an hour", "CRON_TZ=Australia/Lord_Howe 15 2 * * *", "2027-10-02T00:00:00Z", "2027-10-03T02:30:00+11:00 2027-10-04T02:15:00+11:00"},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := parse(t, c.expression)
			at, err := time.Parse(time.RFC3339, c.after)
			if err != nil {
				t.Fatal(err)
			}
			for want := range strings.FieldsSeq(c.want) {
				at = s.Next(at)
				if at.Format(time.RFC3339) != want {
					t.Fatalf("got %s, want %s", at.Format(time.RFC3339), want)
				}
			}
		})
	}
}

func TestIntervalsAreWholeSeconds(t *testing.T) {
	start := time.Unix(1_800_000_000, 0)
	for expression, want := range map[string]time.Duration{"@every 1h30m": 90 * time.Minute, "@every 2.5s": 2 * time.Second, "@every 10ms": time.Second} {
		if got := parse(t, expression).Next(start).Sub(start); got != want {
			t.Errorf("%s: got %v, want %v", expression, got, want)
		}
	}
}

func TestBadExpressionsAreRefused(t *testing.T) {
	for _, expression := range []string{"", "* * * *", "61 * * * *", "0 0 30 2 *", "TZ=Mars/Olympus @daily", "TZ=UTC", "@every", "@every -1s", "@every 0s", "@triggered", "@often"} {
		if _, err := schedule.Parse(expression); err == nil {
			t.Errorf("%q was accepted", expression)
		}
	}
}

func TestADailyTimeIsDueOnceOnEveryDayOfTheYear(t *testing.T) {
	for _, zone := range []string{"Europe/London", "America/New_York", "America/Santiago", "Australia/Lord_Howe", "Africa/Cairo"} {
		for _, clock := range []string{"0 0", "30 1", "15 2", "0 3", "30 23"} {
			s := parse(t, "TZ="+zone+" "+clock+" * * *")
			at := s.Next(time.Date(2027, 1, 2, 0, 0, 0, 0, time.UTC))
			for range 360 {
				next := s.Next(at)
				if next.YearDay() != at.YearDay()+1 {
					t.Fatalf("%s in %s: %v is followed by %v", clock, zone, at, next)
				}
				at = next
			}
		}
	}
}

func TestLatestIsWhereNextWouldHaveLed(t *testing.T) {
	expressions := []string{"@every 7m", "*/5 * * * *", "TZ=Europe/Berlin 30 2 * * *", "TZ=America/New_York * 1 * * SUN", "@monthly"}
	rapid.Check(t, func(t *rapid.T) {
		s := parse(t, rapid.SampledFrom(expressions).Draw(t, "expression"))
		first := s.Next(time.Unix(rapid.Int64Range(1_800_000_000, 1_840_000_000).Draw(t, "start"), 0))
		now := first.Add(time.Duration(rapid.Int64Range(0, int64(10*24*time.Hour)).Draw(t, "downtime")))
		want := first
		for !s.Next(want).After(now) {
			want = s.Next(want)
		}
		if got := s.Latest(first, now); !got.Equal(want) {
			t.Fatalf("got %v, want %v", got, want)
		}
	})
}
