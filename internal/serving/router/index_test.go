package router

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"testing"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/pathpattern"
	"github.com/stokefn/stoke/internal/resource/store"
	"github.com/stokefn/stoke/internal/stoketest"
)

func templateRoute(tb testing.TB, name, template string) *route {
	trigger := &v1.HTTPTrigger{}
	trigger.Name = name
	trigger.Spec.RelativeURL = template
	rt, err := compileRoute(trigger)
	stoketest.Must(tb, err)
	return rt
}

// randomExpression returns a regular expression over a few letters. Two of them have a third form in Unicode's case folding.
func randomExpression(random *rand.Rand, depth int) string {
	atoms := []string{"a", "b", "ab", "k", "s", "é", "[ab]", "[0-9]", ".", "/", "(?i:sk)", "(?i:É)"}
	if depth == 0 {
		return atoms[random.IntN(len(atoms))]
	}
	forms := []string{"%s%s", "%s%s", "(%s|%s)", "(%s)+%s", "(%s)*%s", "%s(%s)?", "(%s){2}%s", "(%s){0,2}%s", "(%s|)%s"}
	return fmt.Sprintf(forms[random.IntN(len(forms))], randomExpression(random, depth-1), randomExpression(random, random.IntN(depth)))
}

func TestTheIndexFindsWhatTryingEveryRouteFinds(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	letters := []string{"a", "b", "a", "b", "k", "s", "K", "\u212a", "ſ", "é", "É", "1", "/", "\xff"}
	routes := table{byKey: map[store.Key]*route{}}
	indexedMatches := 0
	for range 600 {
		name := fmt.Sprint("r", random.IntN(60))
		if random.IntN(5) == 0 {
			routes.remove(store.Key{Name: name})
		} else {
			routes.put(templateRoute(t, name, "/{x:"+randomExpression(random, 1+random.IntN(2))+"}"))
		}
		for range 20 {
			text := "/"
			for range 1 + random.IntN(4) {
				text += letters[random.IntN(len(letters))]
			}
			scan := lookup{method: http.MethodGet, path: pathpattern.Split(text)}
			for _, rt := range routes.byKey {
				scan.try(rt)
			}
			if found := routes.find("", http.MethodGet, scan.path).best; found != scan.best {
				t.Fatalf("for %q the table finds %+v, want %s", text, found, scan.best.path())
			}
			if scan.best != nil && scan.best.indexKeys != nil {
				indexedMatches++
			}
		}
	}
	if indexedMatches < 200 {
		t.Errorf("only %d paths matched a route in an index", indexedMatches)
	}
}

// routeShapes pairs a template with a path that it matches. Each takes the route's number.
var routeShapes = map[string][2]string{
	"prefix":      {"/item%d-{id:[0-9]+}", "/item%d-42"},
	"suffix":      {"/{id:[0-9]+}.v%dx", "/42.v%dx"},
	"middle":      {"/product-catalogue-of-the-shop-{a:[a-z]+}-%d-{b:[0-9]+}", "/product-catalogue-of-the-shop-x-%d-42"},
	"inside":      {"/api/{id:(?i)r%d-[0-9]+}", "/api/R%d-42"},
	"alternative": {"/{id:(?:cat%[1]dx|dog%[1]dx)[0-9]+}", "/dog%dx42"},
	"spanning":    {"/{rest:.*}/report%d.pdf", "/a/b/report%d.pdf"},
}

func tableOfShape(tb testing.TB, template string, count int) *table {
	routes := &table{byKey: map[store.Key]*route{}}
	for i := range count {
		routes.put(templateRoute(tb, fmt.Sprint(i), fmt.Sprintf(template, i)))
	}
	return routes
}

func TestALookupTriesFewOfManyRoutesOfOneShape(t *testing.T) {
	const count = 300
	for name, shape := range routeShapes {
		routes := tableOfShape(t, shape[0], count)
		path := fmt.Sprintf(shape[1], count-1)
		stoketest.Equal(t, "the route for "+path, routes.find("", http.MethodGet, pathpattern.Split(path)).best.key.Name, fmt.Sprint(count-1))

		n := &routes.root
		for _, edge := range edgesOf(routes.byKey[store.Key{Name: "0"}]) {
			n = n.child(edge)
		}
		tried := len(loadSlice(&n.routes))
		n.index.visitCandidates(pathpattern.Fold(strings.Repeat(path, 50)), func(*route) { tried++ })
		if tried > 10 {
			t.Errorf("%s: a lookup tries %d of %d routes", name, tried, count)
		}

		var overlapping []*route
		routes.visitOverlapping(templateRoute(t, "all", "/{all:.*}"), func(rt *route) { overlapping = append(overlapping, rt) })
		for key, rt := range routes.byKey {
			if !slices.Contains(overlapping, rt) {
				t.Fatalf("%s: a search for conflicts misses route %s", name, key.Name)
			}
			routes.remove(key)
		}
		stoketest.Equal(t, "whether the index is empty without routes", n.index.isEmpty(), true)
	}
}
