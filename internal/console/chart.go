package console

import (
	"encoding/json"
	"fmt"
	"math"
	"strings"
	"time"

	v1 "github.com/stokefn/stoke/api/v1"
)

// A series is one measure of samples, drawn in a box of 100 by 100.
type series struct {
	Label, Class string
	// Line draws it as a line, with gaps where it is zero, and not as bars.
	Line bool
	Path string

	of func(v1.Sample) float64
}

var (
	requestSeries   = series{Label: "Requests", Class: "requests", of: func(s v1.Sample) float64 { return float64(s.Requests) }}
	errorSeries     = series{Label: "Errors", Class: "errors", of: func(s v1.Sample) float64 { return float64(s.Errors) }}
	coldStartSeries = series{Label: "Cold starts", Class: "cold", of: func(s v1.Sample) float64 { return float64(s.ColdStarts) }}
	instanceSeries  = series{Label: "Instances", Class: "instances", of: func(s v1.Sample) float64 { return float64(s.Instances) }}
	latencySeries   = []series{
		{Label: "p99", Class: "p99", Line: true, of: func(s v1.Sample) float64 { return s.P99 }},
		{Label: "p95", Class: "p95", Line: true, of: func(s v1.Sample) float64 { return s.P95 }},
		{Label: "p50", Class: "p50", Line: true, of: func(s v1.Sample) float64 { return s.P50 }},
	}
)

type chart struct {
	Title, Unit string
	Series      []series
	X, Y        []tick
	Empty       bool
	// Readings is JSON: for each sample, the lines that the pointer or the arrow keys bring up.
	Readings string

	samples []v1.Sample
	format  func(float64) string
}

// A tick is a label, at a percentage of the way from the left or the top.
type tick struct {
	At    float64
	Label string
}

// fill returns a sample for every step of a window, the one that has begun included.
func fill(stats v1.Stats, window, step time.Duration, now time.Time) []v1.Sample {
	samples, from := make([]v1.Sample, window/step+1), now.Add(-window).Truncate(step)
	for i := range samples {
		samples[i].Time = from.Add(time.Duration(i) * step)
	}
	for _, s := range stats.Samples {
		if i := int(s.Time.Sub(from) / step); i >= 0 && i < len(samples) {
			samples[i] = s
		}
	}
	return samples
}

func newChart(samples []v1.Sample, format func(float64) string, measures ...series) *chart {
	var most float64
	for _, m := range measures {
		for _, s := range samples {
			most = max(most, m.of(s))
		}
	}
	c := &chart{Empty: most == 0, samples: samples, format: format}
	if !measures[0].Line {
		most = max(most, 2) // so that half of it is a whole number
	}
	top := roundUp(most)
	if c.Y = []tick{{100, "0"}}; !c.Empty {
		c.Y = append(c.Y, tick{50, format(top / 2)}, tick{0, format(top)})
	}
	for _, m := range measures {
		m.Path = m.draw(samples, top)
		c.Series = append(c.Series, m)
	}
	return c
}

// roundUp returns the top of an axis that holds x, and whose half is round too.
func roundUp(x float64) float64 {
	if x <= 0 {
		return 1
	}
	unit := math.Pow(10, math.Floor(math.Log10(x)))
	for _, multiple := range []float64{1, 2, 4, 6, 8} {
		if x <= multiple*unit {
			return multiple * unit
		}
	}
	return 10 * unit
}

func (m series) draw(samples []v1.Sample, top float64) string {
	var path strings.Builder
	width, joined := 100/float64(len(samples)), false
	for i, s := range samples {
		x, height := float64(i)*width, 100*m.of(s)/top
		switch {
		case height == 0:
		case !m.Line:
			fmt.Fprintf(&path, "M%.2f 100v-%.1fh%.2fV100z", x+width*0.12, max(height, 2), width*0.76)
		case joined:
			fmt.Fprintf(&path, "L%.2f %.1f", x+width/2, 100-height)
		default: // a point alone shows as a dash
			fmt.Fprintf(&path, "M%.2f %.1fh%.2f", x+width/4, 100-height, width/4)
		}
		joined = height > 0
	}
	return path.String()
}

// label gives a chart its words and its time axis.
func (c *chart) label(title, unit string, w window, zone *time.Location) *chart {
	c.Title, c.Unit = title, unit
	from, span := c.samples[0].Time.In(zone), time.Duration(len(c.samples))*w.step
	_, offset := from.Zone()
	shift := time.Duration(offset) * time.Second
	for t := from.Add(shift).Truncate(w.tick).Add(w.tick - shift); t.Sub(from) < span; t = t.Add(w.tick) {
		if at := math.Round(1000*float64(t.Sub(from))/float64(span)) / 10; at > 3 && at < 97 {
			c.X = append(c.X, tick{at, t.Format("15:04")})
		}
	}
	readings := make([][]string, len(c.samples))
	for i, s := range c.samples {
		readings[i] = []string{s.Time.In(zone).Format(time.TimeOnly)}
		for _, m := range c.Series {
			readings[i] = append(readings[i], m.Label+": "+c.format(m.of(s)))
		}
	}
	encoded, _ := json.Marshal(readings) // strings always can be
	c.Readings = string(encoded)
	return c
}
