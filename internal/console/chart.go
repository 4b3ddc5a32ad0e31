package console

import (
	"encoding/json"
	"fmt"
	"math"
	"strings"
	"time"

	v1 "github.com/stokefn/stoke/api/v1"
)

// A series is one metric plotted on a chart.
type series struct {
	Label string
	// Class is the CSS class that sets the colour of the series.
	Class string
	// IsLine is true if the series is drawn as a line, and false if it is drawn as bars.
	// A line has a gap wherever the value is zero.
	IsLine bool
	// Path is the SVG path that draws the series in a box of 100 by 100 units. It is set by newChart.
	Path string

	// value returns the metric's value in a sample.
	value func(v1.Sample) float64
}

var (
	requestSeries   = series{Label: "Requests", Class: "requests", value: func(s v1.Sample) float64 { return float64(s.Requests) }}
	errorSeries     = series{Label: "Errors", Class: "errors", value: func(s v1.Sample) float64 { return float64(s.Errors) }}
	coldStartSeries = series{Label: "Cold starts", Class: "cold", value: func(s v1.Sample) float64 { return float64(s.ColdStarts) }}
	wakeUpSeries    = series{Label: "Wake-ups", Class: "wake-ups", value: func(s v1.Sample) float64 { return float64(s.WakeUps) }}
	instanceSeries  = series{Label: "Instances", Class: "instances", value: func(s v1.Sample) float64 { return float64(s.Instances) }}
	latencySeries   = []series{
		{Label: "p99", Class: "p99", IsLine: true, value: func(s v1.Sample) float64 { return s.P99 }},
		{Label: "p95", Class: "p95", IsLine: true, value: func(s v1.Sample) float64 { return s.P95 }},
		{Label: "p50", Class: "p50", IsLine: true, value: func(s v1.Sample) float64 { return s.P50 }},
	}
)

// A chart is the template data for an SVG chart of one or more metrics over time.
type chart struct {
	Title, Caption string
	Series         []series
	XTicks, YTicks []tick
	// IsEmpty is true if every value in the chart is zero.
	IsEmpty bool
	// Tooltips is a JSON array with one entry for each sample. An entry is the lines of text that the browser
	// shows when the user selects the sample with the pointer or the arrow keys.
	Tooltips string

	samples     []v1.Sample
	formatValue func(float64) string
}

// A tick is a label on one of a chart's axes.
type tick struct {
	// Position is a percentage. It is measured from the left on the X axis, and from the top on the Y axis.
	Position float64
	Label    string
}

// fillMissingSamples returns a sample for every step of the window that ends at now, including the current,
// unfinished step. The API omits steps with no activity, so those steps get samples whose metrics are zero.
func fillMissingSamples(stats v1.Stats, window, step time.Duration, now time.Time) []v1.Sample {
	start := now.Add(-window).Truncate(step)
	samples := make([]v1.Sample, window/step+1)
	for i := range samples {
		samples[i].Time = start.Add(time.Duration(i) * step)
	}
	for _, sample := range stats.Samples {
		if i := int(sample.Time.Sub(start) / step); i >= 0 && i < len(samples) {
			samples[i] = sample
		}
	}
	return samples
}

// newChart plots metrics on a shared Y axis. The chart has no title, time axis or tooltips until the caller adds them.
func newChart(samples []v1.Sample, formatValue func(float64) string, metrics ...series) *chart {
	var maxValue float64
	for _, metric := range metrics {
		for _, sample := range samples {
			maxValue = max(maxValue, metric.value(sample))
		}
	}
	c := &chart{
		YTicks:      []tick{{100, "0"}},
		IsEmpty:     maxValue == 0,
		samples:     samples,
		formatValue: formatValue,
	}
	if !metrics[0].IsLine {
		// Bars show counts. An axis that reaches at least 2 has a whole number at its middle tick.
		maxValue = max(maxValue, 2)
	}
	axisMax := roundAxisMax(maxValue)
	if !c.IsEmpty {
		c.YTicks = append(c.YTicks, tick{50, formatValue(axisMax / 2)}, tick{0, formatValue(axisMax)})
	}
	for _, metric := range metrics {
		metric.Path = metric.svgPath(samples, axisMax)
		c.Series = append(c.Series, metric)
	}
	return c
}

// roundAxisMax rounds a chart's highest value up to a round number for the top of the Y axis.
// Half of the result is also a round number, for the tick in the middle of the axis.
func roundAxisMax(maxValue float64) float64 {
	if maxValue <= 0 {
		return 1
	}
	powerOfTen := math.Pow(10, math.Floor(math.Log10(maxValue)))
	for _, multiple := range []float64{1, 2, 4, 6, 8} {
		if maxValue <= multiple*powerOfTen {
			return multiple * powerOfTen
		}
	}
	return 10 * powerOfTen
}

// svgPath returns the SVG path that draws the series in a box of 100 by 100 units. A value of axisMax reaches the top of the box.
func (s series) svgPath(samples []v1.Sample, axisMax float64) string {
	// The bar's margin and width are fractions of the width of one sample.
	const (
		barMargin    = 0.12
		barWidth     = 0.76
		minBarHeight = 2
	)
	var path strings.Builder
	width := 100 / float64(len(samples))
	continuesLine := false
	for i, sample := range samples {
		x := float64(i) * width
		height := 100 * s.value(sample) / axisMax
		switch {
		case height == 0:
			// A zero value is drawn as a gap.
		case !s.IsLine:
			fmt.Fprintf(&path, "M%.2f 100v-%.1fh%.2fV100z", x+width*barMargin, max(height, minBarHeight), width*barWidth)
		case continuesLine:
			fmt.Fprintf(&path, "L%.2f %.1f", x+width/2, 100-height)
		default:
			// Start each line with a short horizontal dash, so that a point with a gap on both sides is visible.
			fmt.Fprintf(&path, "M%.2f %.1fh%.2f", x+width/4, 100-height, width/4)
		}
		continuesLine = height > 0
	}
	return path.String()
}

// addTimeAxis adds ticks to the X axis at round times of day in zone.
func (c *chart) addTimeAxis(window timeWindow, zone *time.Location) {
	// A tick within this percentage of either end of the axis is left out, because its label would overhang the chart.
	const edgeMargin = 3

	start := c.samples[0].Time.In(zone)
	span := time.Duration(len(c.samples)) * window.step

	// Truncate ignores time zones. Adding the zone's offset first makes it round to the local clock.
	_, offsetSeconds := start.Zone()
	offset := time.Duration(offsetSeconds) * time.Second
	firstTick := start.Add(offset).Truncate(window.tickInterval).Add(window.tickInterval - offset)

	for t := firstTick; t.Sub(start) < span; t = t.Add(window.tickInterval) {
		position := math.Round(1000*float64(t.Sub(start))/float64(span)) / 10
		if position > edgeMargin && position < 100-edgeMargin {
			c.XTicks = append(c.XTicks, tick{position, t.Format("15:04")})
		}
	}
}

// addTooltips sets c.Tooltips. A sample's tooltip has the sample's time, and then one line for each series.
func (c *chart) addTooltips(zone *time.Location) {
	tooltips := make([][]string, len(c.samples))
	for i, sample := range c.samples {
		tooltips[i] = []string{sample.Time.In(zone).Format(time.TimeOnly)}
		for _, metric := range c.Series {
			tooltips[i] = append(tooltips[i], metric.Label+": "+c.formatValue(metric.value(sample)))
		}
	}
	encoded, _ := json.Marshal(tooltips) // Encoding strings cannot fail.
	c.Tooltips = string(encoded)
}
