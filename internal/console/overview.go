package console

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net/http"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/types"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/client"
)

const (
	// The overview's metrics cover the last overviewWindow, with one sample for each overviewStep.
	overviewWindow = 15 * time.Minute
	overviewStep   = time.Minute

	maxPoolsShown = 24

	// checksTimeout limits the wait for the platform's health checks. It is short because a hung component
	// delays the checks, and users need the overview most when a component is hung.
	checksTimeout = 3 * time.Second
)

// An overviewPage is the template data for the console's home page, which lists functions and pools.
type overviewPage struct {
	*pageRequest
	// Namespaces are the choices in the namespace menu.
	Namespaces []string
	// Checks are the platform's health checks that are failing or degraded.
	Checks []v1.Check
	Totals overviewTotals
	Table  functionTable
	Pools  []poolCard
	// OmittedPools is the number of pools that are left out because of maxPoolsShown.
	OmittedPools int
}

// overviewTotals summarizes the selected namespace, or all namespaces if none is selected.
// The search filter does not affect the totals.
type overviewTotals struct {
	Functions int
	// UnhealthyFunctions is the number of functions whose status is a warning or a failure.
	UnhealthyFunctions int
	Requests, Errors   int64
	RequestsPerSecond  float64
	Instances          int
	SuspendedInstances int
	WarmRuntimes       int
	// Slowest is the function with the highest p95 latency. Its Function field is nil if there were no calls.
	Slowest functionRow
}

// A poolCard is the template data for one environment's pool of warm runtimes.
type poolCard struct {
	*v1.Environment
	Health       health
	WarmRuntimes int
	// Size is the number of warm runtimes that the pool is configured to keep.
	Size int
	// Functions is the number of functions that use the environment.
	Functions int
}

// overviewData holds the API responses from which the overview is built. They cover every namespace that the token can read.
type overviewData struct {
	functions     []*v1.Function
	environments  []*v1.Environment
	healthReport  healthReport
	failingChecks []v1.Check
	stats         []v1.Stats
	instances     []v1.Instance
}

func showOverview(req *pageRequest) error {
	data, err := req.fetchOverviewData()
	if err != nil {
		return err
	}
	page := &overviewPage{pageRequest: req, Checks: data.failingChecks}
	page.Namespaces = page.namespaceChoices(data.functions)
	rows := page.functionRows(data)
	for _, row := range rows {
		page.Totals.addFunction(row)
	}
	page.Table = newFunctionTable(req, rows)
	page.addPools(data)
	return req.renderPage(http.StatusOK, "Functions", "overview", page)
}

// fetchOverviewData makes the overview's API calls concurrently.
func (req *pageRequest) fetchOverviewData() (*overviewData, error) {
	var data overviewData
	var group errgroup.Group
	group.Go(func() (err error) {
		data.functions, err = listObjects[*v1.Function](req, client.AllNamespaces)
		return err
	})
	group.Go(func() (err error) {
		data.environments, err = listObjects[*v1.Environment](req, client.AllNamespaces)
		return err
	})
	group.Go(func() (err error) {
		data.healthReport, err = req.fetchHealthReport(client.AllNamespaces, client.HealthOptions{})
		return err
	})
	group.Go(func() error {
		data.failingChecks = req.fetchFailingChecks()
		return nil
	})
	group.Go(func() (err error) {
		opts := client.StatsOptions{Window: overviewWindow, Step: overviewStep}
		data.stats, err = req.api.Stats(req.ctx, client.AllNamespaces, opts)
		return err
	})
	group.Go(func() (err error) {
		data.instances, err = req.api.Instances(req.ctx, client.AllNamespaces, client.InstanceOptions{})
		return err
	})
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return &data, nil
}

// fetchFailingChecks returns the platform's health checks that are failing or degraded. If the checks cannot be
// fetched, or take longer than checksTimeout, it returns a single failing check that describes that problem.
func (req *pageRequest) fetchFailingChecks() []v1.Check {
	ctx, cancel := context.WithTimeout(req.ctx, checksTimeout)
	defer cancel()
	checks, err := req.api.Checks(ctx)
	if errors.Is(err, context.DeadlineExceeded) {
		return []v1.Check{{Name: "platform", Message: "the health checks did not respond in time; run 'stoke check', which waits longer"}}
	}
	if err != nil {
		return []v1.Check{{Name: "platform", Message: "the health checks cannot be read: " + err.Error()}}
	}
	return slices.DeleteFunc(checks, func(check v1.Check) bool { return check.Healthy && !check.Degraded })
}

func namespacedName(namespace, name string) types.NamespacedName {
	return types.NamespacedName{Namespace: namespace, Name: name}
}

// isInSelectedNamespace reports whether obj is in the namespace that the user selected.
// It returns true for every object if no namespace is selected.
func (p *overviewPage) isInSelectedNamespace(obj v1.Object) bool {
	selected := p.Query.Get("namespace")
	return selected == "" || selected == obj.GetNamespace()
}

// namespaceChoices returns the sorted names of the namespaces that have functions.
// It includes the selected namespace even if that namespace is empty.
func (p *overviewPage) namespaceChoices(functions []*v1.Function) []string {
	namespaces := map[string]bool{}
	for _, fn := range functions {
		namespaces[fn.Namespace] = true
	}
	if selected := p.Query.Get("namespace"); selected != "" {
		namespaces[selected] = true
	}
	return slices.Sorted(maps.Keys(namespaces))
}

// functionRows returns a table row for each function in the selected namespace.
func (p *overviewPage) functionRows(data *overviewData) []functionRow {
	now := time.Now()
	statsByFunction := map[types.NamespacedName]v1.Stats{}
	for _, stats := range data.stats {
		statsByFunction[namespacedName(stats.Namespace, stats.Function)] = stats
	}
	var rows []functionRow
	for _, fn := range data.functions {
		if !p.isInSelectedNamespace(fn) {
			continue
		}
		stats := statsByFunction[namespacedName(fn.Namespace, fn.Name)]
		rows = append(rows, functionRow{
			Function:          fn,
			Health:            data.healthReport.healthOf(fn),
			Stats:             stats,
			RequestsPerSecond: recentRequestsPerSecond(stats, now),
		})
	}
	return rows
}

// recentRequestsPerSecond returns a function's mean request rate over the current minute and the previous minute.
func recentRequestsPerSecond(stats v1.Stats, now time.Time) float64 {
	since := now.Add(-overviewStep).Truncate(overviewStep)
	var requests int64
	for _, sample := range stats.Samples {
		if !sample.Time.Before(since) {
			requests += sample.Requests
		}
	}
	return float64(requests) / now.Sub(since).Seconds()
}

func (t *overviewTotals) addFunction(row functionRow) {
	t.Functions++
	if row.Health.NeedsAttention() {
		t.UnhealthyFunctions++
	}
	if row.Stats.Total.P95 > t.Slowest.Stats.Total.P95 {
		t.Slowest = row
	}
	t.RequestsPerSecond += row.RequestsPerSecond
	t.Requests += row.Stats.Total.Requests
	t.Errors += row.Stats.Total.Errors
	t.Instances += row.Stats.Total.Instances
	t.SuspendedInstances += row.Stats.Suspended
}

// addPools adds the pools of the selected namespace to the page, and adds their warm runtimes to the totals.
// The least healthy pools come first. Pools of equal health are ordered by how many functions use them, most first.
func (p *overviewPage) addPools(data *overviewData) {
	warmByEnvironment := map[types.NamespacedName]int{}
	for _, instance := range data.instances {
		if instance.State == v1.InstanceWarm {
			warmByEnvironment[namespacedName(instance.Namespace, instance.Environment)]++
		}
	}
	functionsByEnvironment := map[types.NamespacedName]int{}
	for _, fn := range data.functions {
		functionsByEnvironment[namespacedName(fn.Namespace, fn.Spec.Environment.Name)]++
	}
	for _, env := range data.environments {
		if !p.isInSelectedNamespace(env) {
			continue
		}
		key := namespacedName(env.Namespace, env.Name)
		env.Default()
		p.Totals.WarmRuntimes += warmByEnvironment[key]
		p.Pools = append(p.Pools, poolCard{
			Environment:  env,
			Health:       data.healthReport.healthOf(env),
			WarmRuntimes: warmByEnvironment[key],
			Size:         *env.Spec.Poolsize,
			Functions:    functionsByEnvironment[key],
		})
	}
	slices.SortStableFunc(p.Pools, func(a, b poolCard) int {
		return cmp.Or(
			cmp.Compare(b.Health.Severity, a.Health.Severity),
			cmp.Compare(b.Functions, a.Functions),
		)
	})
	if len(p.Pools) > maxPoolsShown {
		p.OmittedPools = len(p.Pools) - maxPoolsShown
		p.Pools = p.Pools[:maxPoolsShown]
	}
}
