package workflow_test

import (
	"context"
	"strings"
	"time"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/events/workflow/protocol"
	"github.com/stokefn/stoke/internal/retry"
)

// A code is a workflow, or a part of one. It calls then with its output or its error.
type code func(s *fakeSession, then continuation)

type continuation func(output string, failure *v1.RunError)

func step(name string, options protocol.Options, stepWork work) code {
	return func(s *fakeSession, then continuation) {
		s.begin(protocol.Message{Name: name, Input: quoted(name), Options: options}, stepWork, then)
	}
}

// do is a step that returns its name after some time.
func do(name string, takes time.Duration) code {
	return step(name, protocol.Options{Kind: v1.StepRun}, func(ctx context.Context, _ int) (string, error) {
		retry.Sleep(ctx, takes)
		return name, nil
	})
}

// try is a step that fails whenever check returns an error.
func try(name string, options protocol.Options, check func(attempt int) error) code {
	options.Kind = v1.StepRun
	return step(name, options, func(_ context.Context, attempt int) (string, error) { return name, check(attempt) })
}

func failing(name string) code {
	return try(name, protocol.Options{}, func(int) error { return errFinal })
}

func sleep(name, duration string) code {
	return step(name, protocol.Options{Kind: v1.StepSleep, Duration: duration}, nil)
}

func waitFor(event, timeout string) code {
	return step(event, protocol.Options{Kind: v1.StepWait, Target: event, Timeout: timeout}, nil)
}

func call(name, target string) code {
	return step(name, protocol.Options{Kind: v1.StepCall, Target: target}, nil)
}

// sequence runs its parts in turn. Its output has their outputs, with spaces between them.
func sequence(parts ...code) code {
	return func(s *fakeSession, then continuation) {
		var outputs []string
		var next continuation
		next = func(output string, failure *v1.RunError) {
			outputs = append(outputs, output)
			if done := len(outputs) - 1; failure == nil && done < len(parts) {
				parts[done](s, next)
			} else {
				then(strings.Join(strings.Fields(strings.Join(outputs, " ")), " "), failure)
			}
		}
		next("", nil)
	}
}

// all is Promise.all.
func all(parts ...code) code {
	return func(s *fakeSession, then continuation) {
		outputs := make([]string, len(parts))
		left := len(parts)
		for i, part := range parts {
			part(s, func(output string, failure *v1.RunError) {
				outputs[i] = output
				left--
				if left == 0 || (left > 0 && failure != nil) {
					left = -1
					then("["+strings.Join(outputs, ",")+"]", failure)
				}
			})
		}
	}
}

// race is Promise.race.
func race(parts ...code) code {
	return func(s *fakeSession, then continuation) {
		isDecided := false
		for _, part := range parts {
			part(s, func(output string, failure *v1.RunError) {
				if !isDecided {
					isDecided = true
					then(output, failure)
				}
			})
		}
	}
}

// catch runs handler if body fails. Its output then begins with the error's type.
func catch(body, handler code) code {
	return func(s *fakeSession, then continuation) {
		body(s, func(output string, failure *v1.RunError) {
			if failure == nil {
				then(output, nil)
				return
			}
			handler(s, func(output string, second *v1.RunError) { then(failure.Type+" "+output, second) })
		})
	}
}

// compensate runs handler if body fails, and then fails with the error of body.
func compensate(body, handler code) code {
	return func(s *fakeSession, then continuation) {
		body(s, func(output string, failure *v1.RunError) {
			if failure == nil {
				then(output, nil)
				return
			}
			handler(s, func(string, *v1.RunError) { then("", failure) })
		})
	}
}
