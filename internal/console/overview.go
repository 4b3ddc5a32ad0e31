package console

import (
	"cmp"
	"context"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/types"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/client"
)

const (
	rowsPerPage    = 50
	mostPools      = 24
	checksPatience = 3 * time.Second
)

type overview struct {
	*visit
	Namespaces []string
	Checks     []v1.Check
	// These are of the chosen namespace, whatever the filter.
	Functions, Troubled, Warm int
	Total                     v1.Sample
	Rate                      float64
	Slowest                   row
	Pools                     []pool
	MorePools                 int

	Rows []row
	// First and Last number the page's rows among those that match. Previous and Next are pages, or empty.
	First, Last, Matches int
	Previous, Next       string
}

type row struct {
	*v1.Function
	Health health
	Stats  v1.Stats
	Rate   float64
}

type pool struct {
	*v1.Environment
	Warm, Size, Functions int
}

// orders put the rows that matter most first.
var orders = map[string]func(a, b row) int{
	"": func(a, b row) int {
		return cmp.Or(cmp.Compare(b.Health.Tone, a.Health.Tone), cmp.Compare(b.errorShare(), a.errorShare()), cmp.Compare(b.Stats.Total.Requests, a.Stats.Total.Requests))
	},
	"name":      func(a, b row) int { return cmp.Compare(a.Name, b.Name) },
	"rate":      func(a, b row) int { return cmp.Compare(b.Rate, a.Rate) },
	"errors":    func(a, b row) int { return cmp.Compare(b.errorShare(), a.errorShare()) },
	"p50":       func(a, b row) int { return cmp.Compare(b.Stats.Total.P50, a.Stats.Total.P50) },
	"p95":       func(a, b row) int { return cmp.Compare(b.Stats.Total.P95, a.Stats.Total.P95) },
	"instances": func(a, b row) int { return cmp.Compare(b.Stats.Total.Instances, a.Stats.Total.Instances) },
}

func (r row) errorShare() float64 {
	return float64(r.Stats.Total.Errors) / float64(max(1, r.Stats.Total.Requests))
}

// Sparkline has a bar for each minute's calls, and over it one for those that failed.
func (r row) Sparkline() []series {
	samples := fill(r.Stats, recentStats.window, recentStats.step, time.Now())
	return newChart(samples, figure, requestSeries, errorSeries).Series
}

func showOverview(v *visit) error {
	var (
		o            = &overview{visit: v}
		functions    []*v1.Function
		environments []*v1.Environment
		stats        []v1.Stats
		instances    []v1.Instance
		group        errgroup.Group
	)
	group.Go(func() (err error) { functions, err = list[*v1.Function](v, client.AllNamespaces); return err })
	group.Go(func() (err error) { environments, err = list[*v1.Environment](v, client.AllNamespaces); return err })
	group.Go(func() error { o.Checks = v.failingChecks(); return nil })
	group.Go(func() (err error) {
		stats, err = v.api.Stats(v.ctx, client.AllNamespaces, client.StatsOptions{Window: recentStats.window, Step: recentStats.step})
		return err
	})
	group.Go(func() (err error) {
		instances, err = v.api.Instances(v.ctx, client.AllNamespaces, client.InstanceOptions{})
		return err
	})
	if err := group.Wait(); err != nil {
		return err
	}
	o.choose(o.survey(functions, stats))
	o.surveyPools(environments, functions, instances)
	return v.page(http.StatusOK, "Functions", "overview", o)
}

// failingChecks does not wait long, since a part that hangs is when the page is needed most.
func (v *visit) failingChecks() []v1.Check {
	ctx, cancel := context.WithTimeout(v.ctx, checksPatience)
	defer cancel()
	checks, err := v.api.Checks(ctx)
	if err != nil {
		return []v1.Check{{Name: "platform", Message: "its checks are slow to answer; 'stoke check' waits for them"}}
	}
	return slices.DeleteFunc(checks, func(c v1.Check) bool { return c.Healthy && !c.Degraded })
}

func keyOf(namespace, name string) types.NamespacedName {
	return types.NamespacedName{Namespace: namespace, Name: name}
}

func (o *overview) covers(obj v1.Object) bool {
	return cmp.Or(o.Query.Get("namespace"), obj.GetNamespace()) == obj.GetNamespace()
}

// survey returns a row for each function of the chosen namespace, and sums them.
func (o *overview) survey(functions []*v1.Function, stats []v1.Stats) (rows []row) {
	now, statsOf, namespaces := time.Now(), map[types.NamespacedName]v1.Stats{}, map[string]bool{}
	for _, s := range stats {
		statsOf[keyOf(s.Namespace, s.Function)] = s
	}
	for _, fn := range functions {
		if namespaces[fn.Namespace] = true; !o.covers(fn) {
			continue
		}
		r := row{Function: fn, Stats: statsOf[keyOf(fn.Namespace, fn.Name)]}
		_, _, r.Rate = recent(r.Stats, now)
		if r.Health = healthOf(fn, r.Stats, now); r.Health.Troubled() {
			o.Troubled++
		}
		if r.Stats.Total.P95 > o.Slowest.Stats.Total.P95 {
			o.Slowest = r
		}
		o.Rate += r.Rate
		o.Total.Requests += r.Stats.Total.Requests
		o.Total.Errors += r.Stats.Total.Errors
		o.Total.Instances += r.Stats.Total.Instances
		rows = append(rows, r)
	}
	if chosen := o.Query.Get("namespace"); chosen != "" {
		namespaces[chosen] = true
	}
	o.Functions, o.Namespaces = len(rows), slices.Sorted(maps.Keys(namespaces))
	return rows
}

// choose filters and sorts rows, and keeps a page of them.
func (o *overview) choose(rows []row) {
	words := strings.Fields(strings.ToLower(o.Query.Get("q")))
	rows = slices.DeleteFunc(rows, func(r row) bool {
		text := strings.ToLower(r.Namespace + "/" + r.Name + " " + r.Spec.Environment.Name + " " + r.Health.Label)
		return slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(text, word) })
	})
	if order := orders[o.Query.Get("sort")]; order != nil {
		slices.SortStableFunc(rows, order)
	}
	page, _ := strconv.Atoi(o.Query.Get("page")) // what is no number is the first
	page = max(1, min(page, (len(rows)+rowsPerPage-1)/rowsPerPage))
	o.First, o.Last, o.Matches = (page-1)*rowsPerPage+1, min(page*rowsPerPage, len(rows)), len(rows)
	o.Rows = rows[o.First-1 : o.Last]
	if page > 1 {
		o.Previous = o.With("page", strconv.Itoa(page-1))
	}
	if o.Last < o.Matches {
		o.Next = o.With("page", strconv.Itoa(page+1))
	}
}

func (o *overview) surveyPools(environments []*v1.Environment, functions []*v1.Function, instances []v1.Instance) {
	warm, users := map[types.NamespacedName]int{}, map[types.NamespacedName]int{}
	for _, in := range instances {
		if in.State == v1.InstanceWarm {
			warm[keyOf(in.Namespace, in.Environment)]++
		}
	}
	for _, fn := range functions {
		users[keyOf(fn.Namespace, fn.Spec.Environment.Name)]++
	}
	for _, env := range environments {
		if key := keyOf(env.Namespace, env.Name); o.covers(env) {
			env.Default()
			o.Warm += warm[key]
			o.Pools = append(o.Pools, pool{env, warm[key], *env.Spec.Poolsize, users[key]})
		}
	}
	slices.SortStableFunc(o.Pools, func(a, b pool) int {
		return cmp.Or(cmp.Compare(healthOfObject(b.Environment).Tone, healthOfObject(a.Environment).Tone), cmp.Compare(b.Functions, a.Functions))
	})
	o.MorePools = max(0, len(o.Pools)-mostPools)
	o.Pools = o.Pools[:len(o.Pools)-o.MorePools]
}

// A heading is that of a column, which sorts by it.
type heading struct {
	Key, Label, URL string
	Sorted          bool
}

func (o *overview) Heading(key, label string) heading {
	return heading{cmp.Or(key, "health"), label, o.With("sort", key, "page", ""), o.Query.Get("sort") == key}
}
