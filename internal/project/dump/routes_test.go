package dump

import (
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/condition"
	"github.com/stokefn/stoke/internal/serving/router"
	"github.com/stokefn/stoke/internal/stoketest"
)

// parseRoutes reads routes, oldest first, in the form "NAMESPACE/NAME [HOST]PATH [refused]". A path that ends in * is a prefix.
func parseRoutes(t *testing.T, lines []string) (routes []route) {
	for i, line := range lines {
		fields := strings.Fields(line)
		trigger := &v1.HTTPTrigger{}
		trigger.Namespace, trigger.Name, _ = strings.Cut(fields[0], "/")
		trigger.CreationTimestamp = metav1.NewTime(time.Unix(int64(i), 0))
		host, path, _ := strings.Cut(fields[1], "/")
		trigger.Spec.Host = host
		if prefix, isPrefix := strings.CutSuffix(path, "*"); isPrefix {
			trigger.Spec.Prefix = "/" + prefix
		} else {
			trigger.Spec.RelativeURL = "/" + path
		}
		if len(fields) > 2 {
			condition.Set(&trigger.Status.Conditions, trigger, v1.ConditionAdmitted, condition.False(v1.ReasonRouteConflict, "not served"))
		}
		parsed, err := parseRoute(trigger)
		stoketest.Must(t, err)
		routes = append(routes, parsed)
	}
	return routes
}

func TestRoutesAreRestoredInAnOrderThatKeepsTheirPriority(t *testing.T) {
	for name, test := range map[string]struct {
		routes []string
		want   string
	}{
		"unrelated routes, by age":           {[]string{"n/z /z", "n/a /a"}, "z a"},
		"an old route that was refused":      {[]string{"n/a /same refused", "n/z /same"}, "z a"},
		"a refused route below a prefix":     {[]string{"one/z /shop*", "two/a /shop/cart refused"}, "z a"},
		"a served route below a prefix":      {[]string{"one/a /shop*", "two/z /shop/cart"}, "z a"},
		"a host's route and a hostless one":  {[]string{"one/a /shop", "two/z shop.test/shop"}, "z a"},
		"a host with a port and without":     {[]string{"one/a shop.test/", "two/z shop.test:8080/"}, "z a"},
		"different hosts":                    {[]string{"one/a shop.test/", "two/z www.shop.test/"}, "a z"},
		"templates that overlap":             {[]string{"n/z /users/{id}", "n/a /{page}/help"}, "z (pause) a"},
		"templates in the order of names":    {[]string{"n/a /users/{id}", "n/z /{page}/help"}, "a z"},
		"one template for different methods": {[]string{"n/z /users/{id}", "n/a /users/{id}"}, "z a"},
		"templates that both move":           {[]string{"other/all /users*", "n/z /{page}/help", "n/a /users/{id}"}, "z (pause) a all"},
		"two namespaces on one host": {
			[]string{"two/a shop.test/a", "one/b shop.test/b", "two/c shop.test/c", "one/d shop.test/d"}, "a (pause) b c d",
		},
	} {
		t.Run(name, func(t *testing.T) {
			var ages router.AgeKeeper
			var steps []string
			for _, r := range creationOrder(parseRoutes(t, test.routes)) {
				if ages.NeedsLaterSecond(r.HTTPTrigger) {
					steps = append(steps, "(pause)")
				}
				steps = append(steps, r.Name)
			}
			stoketest.Equal(t, "the order", strings.Join(steps, " "), test.want)
		})
	}
}
