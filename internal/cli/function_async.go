package cli

import (
	"errors"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/stokefn/stoke/api/v1"
)

// asyncSettings are the flags for a function's asynchronous calls.
func asyncSettings(s *settings[*v1.Function]) {
	type fn = *v1.Function
	of := func(f fn) *v1.InvocationConfig { return ensure(&f.Spec.Invocation) }
	s.number("async-retry-max-attempts", "how many times an asynchronous call is tried (default 3)", func(f fn) *int { return &of(f).Retry.MaxAttempts })
	s.duration("async-retry-backoff", "the pause before an asynchronous call's second attempt, which then doubles (default 1s)", func(f fn) **metav1.Duration { return &of(f).Retry.BackoffBase })
	s.duration("async-max-age", "how long after it was accepted an asynchronous call may still begin (default 6h)", func(f fn) **metav1.Duration { return &of(f).MaxAge })
	s.number("async-parallelism", "how many asynchronous calls run at once (default 32)", func(f fn) *int { return &of(f).Parallelism })
	destinationSettings(s, "success", func(f fn) **v1.Destination { return &of(f).OnSuccess })
	destinationSettings(s, "failure", func(f fn) **v1.Destination { return &of(f).OnFailure })
}

func destinationSettings(s *settings[*v1.Function], outcome string, field func(*v1.Function) **v1.Destination) {
	flag := "async-on-" + outcome
	function := s.flags.String(flag, "", "the function that is sent the result of each "+outcome+`; "" clears it`)
	topic := s.flags.String(flag+"-topic", "", "the built-in topic that is sent the result of each "+outcome)
	apply := func(f *v1.Function) error {
		switch to := field(f); {
		case *function != "" && *topic != "":
			return errors.New("a result goes to a function or to a topic, not to both")
		case *function != "":
			*to = &v1.Destination{Function: &v1.FunctionReference{Name: *function}}
		case *topic != "":
			*to = &v1.Destination{Topic: &v1.TopicReference{Topic: *topic}}
		default:
			*to = nil
		}
		return nil
	}
	s.on(flag, apply)
	s.on(flag+"-topic", apply)
}

func describeInvocation(i *v1.InvocationConfig) string {
	if i == nil {
		return ""
	}
	text := fmt.Sprintf("%d attempts within %v, %d at once", i.Retry.MaxAttempts, i.MaxAge.Duration, i.Parallelism)
	for n, to := range []*v1.Destination{i.OnSuccess, i.OnFailure} {
		if outcome := []string{"successes", "failures"}[n]; to != nil && to.Function != nil {
			text += fmt.Sprintf("; %s go to function %s", outcome, to.Function.Name)
		} else if to != nil && to.Topic != nil {
			text += fmt.Sprintf("; %s go to topic %s", outcome, to.Topic.Topic)
		}
	}
	return text
}
