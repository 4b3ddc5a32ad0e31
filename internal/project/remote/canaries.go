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
