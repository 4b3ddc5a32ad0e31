package router

import (
	"fmt"
	"math/rand/v2"
	"testing"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/store"
)

func TestAroundFindsEveryRouteThatCouldConflict(t *testing.T) {
	random, places := rand.New(rand.NewPCG(1, 2)), table{byKey: map[store.Key]*route{}}
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	conflicts, spared := 0, 0
	for i := range 300 {
		trigger := &v1.HTTPTrigger{Spec: v1.HTTPTriggerSpec{Host: pick("", "", "a.test", "A.test:80", "b.test"), FunctionReference: v1.FunctionReference{Name: "f"}}}
		trigger.Name = fmt.Sprint("r", i)
		path := pick("/", "/a", "/b", "/a/b", "/a/", "/b/c/d")
		if random.IntN(3) == 0 {
			trigger.Spec.Prefix = path
		} else {
			trigger.Spec.RelativeURL = pick(path, "/{x}", "/a/{x}", "/{x}/b", "/a/{rest:.*}", "/{rest:.*}", "/b/{x:[0-9]+}/d", "/a{x}/b")
		}
		trigger.Default()
		rt, err := compile(trigger)
		if err != nil {
			t.Fatal(err)
		}
		visited := map[*route]bool{}
		places.around(rt, func(other *route) { visited[other] = true })
		for _, other := range places.byKey {
			if rt.takesFrom(other) || rt.duplicates(other) {
				if conflicts++; !visited[other] {
					t.Fatalf("%+v conflicts with %+v, which was passed over", rt.spec, other.spec)
				}
			} else if !visited[other] {
				spared++
			}
		}
		places.put(rt)
	}
	if conflicts == 0 || spared == 0 {
		t.Errorf("there were %d conflicts, and %d routes were spared", conflicts, spared)
	}
}
