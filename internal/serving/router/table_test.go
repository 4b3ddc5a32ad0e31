package router

import (
	"fmt"
	"math/rand/v2"
	"testing"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/store"
)

// randomRoute returns a route whose host and path come from small sets, so that routes often overlap.
func randomRoute(t *testing.T, random *rand.Rand, name string) *route {
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	trigger := &v1.HTTPTrigger{}
	trigger.Name = name
	trigger.Spec.FunctionReference.Name = "f"
	trigger.Spec.Host = pick("", "", "a.test", "A.test:80", "b.test")
	path := pick("/", "/a", "/b", "/a/b", "/a/", "/b/c/d")
	if random.IntN(3) == 0 {
		trigger.Spec.Prefix = path
	} else {
		trigger.Spec.RelativeURL = pick(path, "/{x}", "/a/{x}", "/{x}/b", "/a/{rest:.*}", "/{rest:.*}", "/b/{x:[0-9]+}/d", "/a{x}/b")
	}
	trigger.Default()
	rt, err := compileRoute(trigger)
	if err != nil {
		t.Fatal(err)
	}
	return rt
}

func TestVisitOverlappingFindsEveryRouteThatCouldConflict(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	routes := table{byKey: map[store.Key]*route{}}
	var conflicts, skipped int
	for i := range 300 {
		rt := randomRoute(t, random, fmt.Sprint("r", i))
		visited := map[*route]bool{}
		routes.visitOverlapping(rt, func(other *route) { visited[other] = true })
		for _, other := range routes.byKey {
			isConflict := rt.takesRequestsFrom(other) || rt.duplicates(other)
			switch {
			case isConflict && !visited[other]:
				t.Fatalf("%+v conflicts with %+v, which was not visited", rt.spec, other.spec)
			case isConflict:
				conflicts++
			case !visited[other]:
				skipped++
			}
		}
		routes.put(rt)
	}
	if conflicts == 0 || skipped == 0 {
		t.Errorf("there were %d conflicts and %d skipped routes, want some of each", conflicts, skipped)
	}
}
