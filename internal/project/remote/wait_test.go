package remote

import (
	"errors"
	"net/http"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/condition"
)

func TestALoadFailureIsKnownByItsReasonAndNotByItsMessage(t *testing.T) {
	notReady := func(reason, message string) error {
		fn := &v1.Function{}
		condition.Set(&fn.Status.Conditions, fn, v1.ConditionReady, condition.False(reason, "%s", message))
		return errors.Join(NotReadyError{fn})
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
		if got := IsLoadFailure(c.err); got != c.want {
			t.Errorf("%s gave %v", name, got)
		}
	}
}

func TestAFailedFunctionHidesOnlyTheFailuresThatItCauses(t *testing.T) {
	fn := &v1.Function{ObjectMeta: metav1.ObjectMeta{Namespace: "a", Name: "f"}}
	condition.Set(&fn.Status.Conditions, fn, v1.ConditionReady, condition.False(v1.ReasonLoadFailed, "no export"))
	for _, test := range []struct {
		namespace, reason string
		isReported        bool
	}{
		{"a", v1.ReasonFunctionNotReady, false},
		{"a", v1.ReasonRouteConflict, true},
		{"b", v1.ReasonFunctionNotReady, true},
	} {
		route := &v1.HTTPTrigger{ObjectMeta: metav1.ObjectMeta{Namespace: test.namespace, Name: "r"}}
		route.Spec.FunctionReference.Name = "f"
		condition.Set(&route.Status.Conditions, route, v1.ConditionReady, condition.False(test.reason, "the route's problem"))
		err := new(Session).reportFailures([]v1.Object{fn, route}, Strict)
		if strings.Contains(err.Error(), "the route's problem") != test.isReported {
			t.Errorf("%+v gave %q", test, err)
		}
	}
}
