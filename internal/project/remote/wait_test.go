package remote

import (
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/condition"
)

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
