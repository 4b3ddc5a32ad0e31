package cli

import (
	"errors"
	"net/http"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/condition"
)

func TestALoadFailureIsKnownByItsReasonAndNotByItsWords(t *testing.T) {
	notReady := func(reason, message string) error {
		fn := &v1.Function{}
		condition.Set(&fn.Status.Conditions, fn, v1.ConditionReady, condition.False(reason, "%s", message))
		return errors.Join(notReadyError{fn})
	}
	refused := func(code int32) error {
		return &apierrors.StatusError{ErrStatus: metav1.Status{Code: code, Reason: v1.ReasonLoadFailed}}
	}
	for name, c := range map[string]struct {
		err  error
		want bool
	}{
		"a trial":           {notReady(v1.ReasonLoadFailed, "there is no export"), true},
		"a first load":      {refused(http.StatusInternalServerError), true},
		"a build":           {notReady(v1.ReasonPackageNotReady, "a plugin failed to load"), false},
		"a server too full": {refused(http.StatusTooManyRequests), false},
	} {
		if got := isLoadFailure(c.err); got != c.want {
			t.Errorf("%s gave %v", name, got)
		}
	}
}
