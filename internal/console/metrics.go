package console

import (
	"slices"
	"time"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/client"
)

// A window is how far back charts go.
type window struct {
	Name, unit       string
	span, step, tick time.Duration
}

var windows = []window{
	{"15m", "per 10 seconds", 15 * time.Minute, 10 * time.Second, 3 * time.Minute},
	{"2h", "per minute", 2 * time.Hour, time.Minute, 30 * time.Minute},
	{"24h", "per 15 minutes", 24 * time.Hour, 15 * time.Minute, 6 * time.Hour},
}

const mostInstances = 20

type metricsTab struct {
	Windows       []window
	Window        window
	Total         v1.Sample
	Charts        []*chart
	Instances     []v1.Instance
	MoreInstances int
}

func loadMetrics(p *functionPage) (any, error) {
	w := windows[max(0, slices.IndexFunc(windows, func(w window) bool { return w.Name == p.Query.Get("window") }))]
	stats, err := p.stats(w.span, w.step)
	if err != nil {
		return nil, err
	}
	instances, err := p.api.Instances(p.ctx, p.Fn.Namespace, client.InstanceOptions{Function: p.Fn.Name})
	samples, shown := fill(stats, w.span, w.step, time.Now()), min(len(instances), mostInstances)
	return metricsTab{windows, w, stats.Total, []*chart{
		newChart(samples, figure, requestSeries).label("Requests", w.unit, w, p.zone),
		newChart(samples, latency, latencySeries...).label("Latency", "until the answer began", w, p.zone),
		newChart(samples, figure, errorSeries).label("Errors", w.unit, w, p.zone),
		newChart(samples, figure, coldStartSeries).label("Cold starts", w.unit, w, p.zone),
		newChart(samples, figure, instanceSeries).label("Instances", "the most at once", w, p.zone),
	}, instances[:shown], len(instances) - shown}, err
}
