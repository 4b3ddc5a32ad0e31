package workflow

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"regexp"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/duration"
	"github.com/stokefn/stoke/internal/events/workflow/protocol"
	"github.com/stokefn/stoke/internal/retry"
)

// These apply to a step in code that has no such option.
const (
	defaultRetries    = 3
	defaultBackoff    = time.Second
	defaultMaxBackoff = time.Minute
	defaultJitter     = 0.25
)

const (
	maxRetries   = 1000
	maxNameBytes = 256
)

var calleePattern = regexp.MustCompile(`^\w[\w.-]{0,62}(:[\w.-]{1,253})?$`)

// stepSettings are a step's options. They are not stored, since the program sends them again in each session.
type stepSettings struct {
	// due is when a sleep or a wait that began now would end. It is zero for a wait with no timeout, and for other steps.
	due time.Time
	// timeout limits each attempt of a call, unless it is zero.
	timeout time.Duration
	retries int
	backoff retry.Backoff
	jitter  float64
	// input is set only for a step that a retry has reopened, since newer code may give that step another input.
	input json.RawMessage
	// awaitsFirstAttempt is set from when a step is first recorded, or restarted after a retry, until it is attempted.
	awaitsFirstAttempt bool
}

// parseStep checks a step's message, and returns the step's settings.
func parseStep(message *protocol.Message, now time.Time) (*stepSettings, error) {
	if err := checkName("a step's name", message.Name); err != nil {
		return nil, err
	}
	options := &message.Options
	settings := &stepSettings{retries: *cmp.Or(options.Retries, new(defaultRetries)), jitter: *cmp.Or(options.Jitter, new(defaultJitter))}
	if settings.retries < 0 || settings.retries > maxRetries {
		return nil, fmt.Errorf("retries must be between 0 and %d", maxRetries)
	}
	var timeoutErr, backoffErr, maxBackoffErr error
	settings.timeout, timeoutErr = parseDuration("timeout", options.Timeout, 0)
	settings.backoff.First, backoffErr = parseDuration("backoff", options.Backoff, defaultBackoff)
	settings.backoff.Max, maxBackoffErr = parseDuration("maxBackoff", options.MaxBackoff, max(settings.backoff.First, defaultMaxBackoff))
	err := cmp.Or(timeoutErr, backoffErr, maxBackoffErr)
	if err != nil {
		return nil, err
	}

	switch options.Kind {
	case v1.StepRun, v1.StepJoin:
	case v1.StepSleep:
		settings.due, err = parseSleepEnd(options, now)
	case v1.StepWait:
		err = checkName("an event's name", options.Target)
		if options.Timeout != "" {
			settings.due = now.Add(settings.timeout).UTC()
		}
	case v1.StepCall:
		if !calleePattern.MatchString(options.Target) {
			err = fmt.Errorf("%.100q is not the name of a function or a workflow", options.Target)
		}
	default:
		err = fmt.Errorf("there is no kind of step %.100q", options.Kind)
	}
	return settings, err
}

// checkName returns an error unless a text can name a step or an event. what says which of them it is.
func checkName(what, name string) error {
	if name == "" || len(name) > maxNameBytes || strings.ContainsFunc(name, unicode.IsControl) {
		return fmt.Errorf("%s must be 1 to %d bytes of text, with no control characters", what, maxNameBytes)
	}
	// Decoding has replaced the broken character, so the program would not know the name when it came back.
	if strings.ContainsRune(name, utf8.RuneError) {
		return fmt.Errorf("%s has a broken character, such as half of an emoji", what)
	}
	return nil
}

func parseDuration(option, text string, fallback time.Duration) (time.Duration, error) {
	if text == "" {
		return fallback, nil
	}
	parsed, err := duration.Parse(text)
	if err != nil || parsed < 0 || parsed > v1.MaxDelay {
		return 0, fmt.Errorf("%s must be a duration of at most a year (366d), such as 90s, 7d or a number of seconds, not %.100q", option, text)
	}
	return parsed, nil
}

func parseSleepEnd(options *protocol.Options, now time.Time) (time.Time, error) {
	if options.Until == "" {
		length, err := parseDuration("a sleep", options.Duration, 0)
		return now.Add(length).UTC(), err
	}
	until, err := time.Parse(time.RFC3339, options.Until)
	if err != nil || until.After(now.Add(v1.MaxDelay)) {
		return time.Time{}, errors.New("a sleep must end at a time that is at most a year (366d) from now")
	}
	if until.Before(now) {
		until = now
	}
	return until.UTC(), nil
}

// pauseAfter returns the pause that follows a number of failed attempts.
func (s *stepSettings) pauseAfter(failures int) time.Duration {
	pause := s.backoff.PauseAfter(failures)
	return pause - time.Duration(rand.Float64()*s.jitter*float64(pause))
}
