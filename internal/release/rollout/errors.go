package rollout

import (
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/condition"
)

// A failure is the reason why a release cannot succeed. Trying again would not help.
type failure struct{ reason, message string }

func (f *failure) Error() string { return f.message }

func fail(reason, format string, args ...any) error {
	return &failure{reason: reason, message: fmt.Sprintf(format, args...)}
}

func cancelled(format string, args ...any) error { return fail(v1.ReasonCancelled, format, args...) }

// isTemporary reports whether err is neither a [failure] nor a refusal by the store, so that a later attempt may succeed.
func isTemporary(err error) bool {
	isRefusal := apierrors.IsInvalid(err) || apierrors.IsForbidden(err) || apierrors.IsBadRequest(err) || apierrors.IsRequestEntityTooLargeError(err)
	return err != nil && !isRefusal && !errors.As(err, new(*failure))
}

// failedState returns the Ready condition of a release that has failed with err. If err joins several failures, the first gives the reason.
func failedState(err error) condition.State {
	reason := v1.ReasonRefused
	if first, isFailure := errors.AsType[*failure](err); isFailure {
		reason = first.reason
	}
	return condition.False(reason, "%v", err)
}

// asStatusError returns the API's error for a failure that is found while a client waits. It returns any other error, or nil, unchanged.
func asStatusError(err error) error {
	if errors.As(err, new(*failure)) {
		return apierrors.NewBadRequest(err.Error())
	}
	return err
}

// joinFirstFew is like errors.Join, but shortens a long list of errors.
func joinFirstFew(errs []error) error {
	const maxErrors = 10
	if len(errs) > maxErrors {
		errs = append(errs[:maxErrors:maxErrors], fmt.Errorf("there are %d more problems", len(errs)-maxErrors))
	}
	return errors.Join(errs...)
}
