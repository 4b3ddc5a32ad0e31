package console

import (
	"math"
	"strconv"
	"time"

	v1 "github.com/stokefn/stoke/api/v1"
)

// minBarPercent is the smallest width of a bar, so that a short step is still visible beside a long step.
const minBarPercent = 0.5

// A timeline is one page of a run's steps, drawn as bars on a shared time axis.
// The axis covers only the steps on the page, because the bars of a long run would otherwise be too short to compare.
type timeline struct {
	Rows []stepRow
	// Total is the number of steps on all pages. First and Last are the numbers of this page's first and last steps.
	Total, First, Last int
	// Start and Length give the period that the axis covers.
	Start  time.Time
	Length time.Duration
	// These URLs link to other pages of the timeline. A URL is empty if there is no such page.
	FirstURL, PreviousURL, NextURL, LastURL string
}

// A stepRow is the template data for one step of a timeline.
type stepRow struct {
	*v1.RunStep
	// Duration is how long the step took, or has taken so far.
	Duration time.Duration
	// BarStart and BarWidth are percentages of the axis.
	BarStart, BarWidth float64
	// IsOpen is true if the page shows the step's details. ToggleURL opens the details, or closes them if they are open.
	IsOpen    bool
	ToggleURL string
	// Log is set only if the step is open.
	Log stepLog
}

// newTimeline returns one page of a run's steps. The query parameter "step" opens a step, and selects the page that
// has that step. Otherwise the query parameter "page" selects the page.
func newTimeline(req *pageRequest, run *v1.Run, now time.Time) *timeline {
	total := len(run.Steps)
	if total == 0 {
		return &timeline{}
	}
	// A value that is not a number opens no step, or selects the first page.
	openNumber, _ := strconv.Atoi(req.Query.Get("step"))
	pageNumber, _ := strconv.Atoi(req.Query.Get("page"))
	if openNumber > 0 {
		pageNumber = (openNumber-1)/rowsPerPage + 1
	}
	pageCount := (total + rowsPerPage - 1) / rowsPerPage
	pageNumber = max(1, min(pageNumber, pageCount))
	start := (pageNumber - 1) * rowsPerPage
	end := min(start+rowsPerPage, total)
	pageURL := func(number int) string { return req.URLWith("page", strconv.Itoa(number), "step", "") }

	t := &timeline{Total: total, First: start + 1, Last: end}
	for i := start; i < end; i++ {
		step := &run.Steps[i]
		row := stepRow{
			RunStep:   step,
			Duration:  elapsed(step.StartedAt, step.FinishedAt, now),
			IsOpen:    step.Number == openNumber,
			ToggleURL: req.URLWith("step", strconv.Itoa(step.Number), "page", ""),
		}
		if row.IsOpen {
			row.ToggleURL = pageURL(pageNumber)
		}
		t.Rows = append(t.Rows, row)
	}
	t.placeBars()
	if pageNumber > 1 {
		t.FirstURL = pageURL(1)
		t.PreviousURL = pageURL(pageNumber - 1)
	}
	if pageNumber < pageCount {
		t.NextURL = pageURL(pageNumber + 1)
		t.LastURL = pageURL(pageCount)
	}
	return t
}

// placeBars fits the axis to the rows, and sets the position of each row's bar.
func (t *timeline) placeBars() {
	t.Start = t.Rows[0].StartedAt
	for _, row := range t.Rows {
		if row.StartedAt.Before(t.Start) {
			t.Start = row.StartedAt
		}
	}
	t.Length = time.Millisecond
	for _, row := range t.Rows {
		t.Length = max(t.Length, row.StartedAt.Sub(t.Start)+row.Duration)
	}
	percentOfAxis := func(d time.Duration) float64 { return math.Round(1e4*float64(d)/float64(t.Length)) / 100 }
	for i := range t.Rows {
		row := &t.Rows[i]
		row.BarWidth = max(percentOfAxis(row.Duration), minBarPercent)
		row.BarStart = min(percentOfAxis(row.StartedAt.Sub(t.Start)), 100-row.BarWidth)
	}
}

// OpenRow returns the row of the open step, or nil if no step is open.
func (t *timeline) OpenRow() *stepRow {
	for i := range t.Rows {
		if t.Rows[i].IsOpen {
			return &t.Rows[i]
		}
	}
	return nil
}

// HalfLength returns the time from the start of the axis to its middle.
func (t *timeline) HalfLength() time.Duration {
	return t.Length / 2
}

// BarShape returns the CSS class that gives the step's bar its shape. The shapes can be told apart without colour.
func (r stepRow) BarShape() string {
	switch {
	case r.Status == v1.StepFailed:
		return "striped"
	case r.Status == v1.StepAbandoned:
		return "dotted"
	case r.Kind == v1.StepSleep || r.Kind == v1.StepWait || r.Status == v1.StepWaiting:
		return "hollow"
	}
	return "solid"
}

// DueLabel says what happens at the step's Due time.
func (r stepRow) DueLabel() string {
	switch r.Kind {
	case v1.StepSleep:
		return "Ends"
	case v1.StepWait:
		return "Times out"
	}
	return "Next attempt"
}

// elapsed returns the time from start until finish. If finish is zero, it returns the time from start until now.
func elapsed(start, finish, now time.Time) time.Duration {
	if finish.IsZero() {
		finish = now
	}
	return max(finish.Sub(start), 0)
}
