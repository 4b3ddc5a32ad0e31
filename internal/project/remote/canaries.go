package remote

import (
	"context"
	"errors"
	"fmt"
	"strings"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/condition"
	"github.com/stokefn/stoke/internal/resource/kind"
)

// FollowCanaryConfig reports the steps of a route's canary until it ends. It returns an error unless the canary succeeds.
func (s *Session) FollowCanaryConfig(ctx context.Context, canary *v1.CanaryConfig) error {
	ctx, cancel := s.WithLongTimeout(ctx)
	defer cancel()
	report := s.newStepReporter(canary.Spec.NewFunction)
	ended, err := s.Client.CanaryConfigs(canary.Namespace).Await(ctx, canary.Name, func(current *v1.CanaryConfig) bool {
		report(current.Status.CanaryProgress)
		return current.Status.Status != v1.CanaryPending && condition.Ready(current).Reason != v1.ReasonProgressing
	})
	if err != nil {
		return describeCanaryTimeout(err, kind.Title(canary))
	}
	switch ended.Status.Status {
	case v1.CanaryFailed:
		return fmt.Errorf("%s was rolled back: %s", kind.Title(canary), ended.Status.Message)
	case v1.CanaryAborted:
		return fmt.Errorf("%s was aborted: %s", kind.Title(canary), ended.Status.Message)
	case v1.CanarySucceeded:
		s.Notef("%s takes all calls (%s)", canary.Spec.NewFunction, ended.Status.Message)
		return nil
	}
	return NotReadyError{ended}
}

// FollowVersionCanary reports the steps of a function's own canary until it ends. It does nothing if the function has no canary.
// If the canary fails, it rolls the function's spec back to the version that serves, and returns an error.
func (s *Session) FollowVersionCanary(ctx context.Context, name string) error {
	fn, err := Get[*v1.Function](ctx, s, name)
	if err != nil || fn.Status.Canary == nil {
		return err
	}
	ctx, cancel := s.WithLongTimeout(ctx)
	defer cancel()
	candidate := fn.Status.Canary.Version
	hasCandidate := func(fn *v1.Function) bool { return fn.Status.Canary != nil && fn.Status.Canary.Version == candidate }
	report := s.newStepReporter(candidate)
	fn, err = s.Client.Functions(fn.Namespace).Await(ctx, name, func(fn *v1.Function) bool {
		if hasCandidate(fn) {
			report(fn.Status.Canary.CanaryProgress)
		}
		hasEnded := !hasCandidate(fn) || fn.Status.Canary.Status == v1.CanaryFailed
		return hasEnded && condition.Ready(fn).Reason != v1.ReasonProgressing
	})
	switch {
	case err != nil:
		return describeCanaryTimeout(err, "the canary of "+candidate)
	case fn.Status.Version == candidate:
		s.Notef("%s takes all calls", candidate)
		return nil
	case !hasCandidate(fn):
		return fmt.Errorf("the canary of %s was ended by another change to %s", candidate, kind.Title(fn))
	}
	cause := condition.Ready(fn).Message
	if _, err := s.Rollback(ctx, fn, fn.Status.Version); err != nil {
		return fmt.Errorf("%s: %w", cause, err)
	}
	return fmt.Errorf("%s\n%s is serving; see why with 'stoke fn log %s --version %s'", cause, fn.Status.Version, name, candidate)
}

// newStepReporter returns a function that notes each new weight of a canary. It also notes, once for each step, that the step is waiting for calls.
func (s *Session) newStepReporter(candidate string) func(v1.CanaryProgress) {
	var notedWeight, notedWaitingAt int
	return func(progress v1.CanaryProgress) {
		switch {
		case progress.Status != v1.CanaryPending:
		case progress.Weight != notedWeight:
			notedWeight = progress.Weight
			s.Notef("%s takes %d%% of the calls (%s)", candidate, progress.Weight, progress.Message)
		case progress.Weight != notedWaitingAt && strings.Contains(progress.Message, "waiting"):
			notedWaitingAt = progress.Weight
			s.Notef("%s", progress.Message)
		}
	}
}

func describeCanaryTimeout(err error, canary string) error {
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("%s has not ended within --timeout, and goes on in the server", canary)
	}
	return err
}
