package console

import (
	"time"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/client"
)

// A timeWindow is a period, ending now, that the charts on the Metrics tab can cover.
type timeWindow struct {
	// Name is the window's label on the page, and its value in the "window" query parameter.
	Name     string
	duration time.Duration
	// step is the period that each sample covers.
	step time.Duration
	// stepLabel describes step in the captions of charts that show counts.
	stepLabel string
	// tickInterval is the time between labels on the time axis.
	tickInterval time.Duration
}

// timeWindows lists the windows that the user can select. The first window is the default.
var timeWindows = []timeWindow{
	{Name: "15m", duration: 15 * time.Minute, step: 10 * time.Second, stepLabel: "per 10 seconds", tickInterval: 3 * time.Minute},
	{Name: "2h", duration: 2 * time.Hour, step: time.Minute, stepLabel: "per minute", tickInterval: 30 * time.Minute},
	{Name: "24h", duration: 24 * time.Hour, step: 15 * time.Minute, stepLabel: "per 15 minutes", tickInterval: 6 * time.Hour},
}

// timeWindowNamed returns the window that has a name, or the default window if the name is unknown.
func timeWindowNamed(name string) timeWindow {
	for _, window := range timeWindows {
		if window.Name == name {
			return window
		}
	}
	return timeWindows[0]
}

const maxInstancesShown = 20

// metricsTab is the template data for the Metrics tab.
type metricsTab struct {
	Windows        []timeWindow
	SelectedWindow timeWindow
	// Total holds the function's metrics for the whole of the selected window.
	Total     v1.Sample
	Charts    []*chart
	Instances []v1.Instance
	// OmittedInstances is the number of instances that are left out because of maxInstancesShown.
	OmittedInstances int
}

func loadMetricsTab(page *functionPage) (any, error) {
	window := timeWindowNamed(page.Query.Get("window"))
	stats, err := page.fetchStats(window)
	if err != nil {
		return nil, err
	}
	instances, err := page.api.Instances(page.ctx, page.Function.Namespace, client.InstanceOptions{Function: page.Function.Name})
	if err != nil {
		return nil, err
	}
	shown := min(len(instances), maxInstancesShown)
	return metricsTab{
		Windows:          timeWindows,
		SelectedWindow:   window,
		Total:            stats.Total,
		Charts:           newMetricsCharts(stats, window, page.timeZone),
		Instances:        instances[:shown],
		OmittedInstances: len(instances) - shown,
	}, nil
}

// fetchStats fetches the function's metrics for a window. It returns empty stats if the API has no metrics for the function.
func (p *functionPage) fetchStats(window timeWindow) (v1.Stats, error) {
	opts := client.StatsOptions{Function: p.Function.Name, Window: window.duration, Step: window.step}
	results, err := p.api.Stats(p.ctx, p.Function.Namespace, opts)
	if len(results) == 0 {
		return v1.Stats{}, err
	}
	return results[0], nil
}

func newMetricsCharts(stats v1.Stats, window timeWindow, zone *time.Location) []*chart {
	samples := fillMissingSamples(stats, window.duration, window.step, time.Now())
	labelledChart := func(title, caption string, formatValue func(float64) string, metrics ...series) *chart {
		c := newChart(samples, formatValue, metrics...)
		c.Title = title
		c.Caption = caption
		c.addTimeAxis(window, zone)
		c.addTooltips(zone)
		return c
	}
	return []*chart{
		labelledChart("Requests", window.stepLabel, formatNumber, requestSeries),
		labelledChart("Latency", "until the response began", formatLatency, latencySeries...),
		labelledChart("Errors", window.stepLabel, formatNumber, errorSeries),
		labelledChart("Cold starts", window.stepLabel, formatNumber, coldStartSeries),
		labelledChart("Wake-ups", window.stepLabel, formatNumber, wakeUpSeries),
		labelledChart("Instances", "the most at once", formatNumber, instanceSeries),
	}
}
