package console

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	v1 "github.com/stokefn/stoke/api/v1"
)

const rowsPerPage = 50

// A functionTable is one page of the overview's table of functions.
type functionTable struct {
	Rows []functionRow
	// Matches is the number of functions that match the search filter, on all pages.
	Matches int
	// First and Last are the positions of this page's first and last rows among the matches, counting from 1.
	First, Last int
	// PreviousURL and NextURL link to the neighbouring pages. A URL is empty if there is no such page.
	PreviousURL, NextURL string
}

// A functionRow is one function's row in the overview's table.
type functionRow struct {
	*v1.Function
	Health            health
	Stats             v1.Stats
	RequestsPerSecond float64
}

// rowOrders maps each value of the "sort" query parameter to a comparison function.
// Names sort in ascending order, and metrics sort in descending order.
var rowOrders = map[string]func(a, b functionRow) int{
	"":          compareByHealth,
	"name":      func(a, b functionRow) int { return cmp.Compare(a.Name, b.Name) },
	"rate":      func(a, b functionRow) int { return cmp.Compare(b.RequestsPerSecond, a.RequestsPerSecond) },
	"errors":    func(a, b functionRow) int { return cmp.Compare(b.errorRate(), a.errorRate()) },
	"p50":       func(a, b functionRow) int { return cmp.Compare(b.Stats.Total.P50, a.Stats.Total.P50) },
	"p95":       func(a, b functionRow) int { return cmp.Compare(b.Stats.Total.P95, a.Stats.Total.P95) },
	"instances": func(a, b functionRow) int { return cmp.Compare(b.Stats.Total.Instances, a.Stats.Total.Instances) },
}

// compareByHealth is the table's default order. It puts the least healthy functions first.
// Ties go to the function with the higher error rate, and then to the function with more requests.
func compareByHealth(a, b functionRow) int {
	return cmp.Or(
		cmp.Compare(b.Health.Severity, a.Health.Severity),
		cmp.Compare(b.errorRate(), a.errorRate()),
		cmp.Compare(b.Stats.Total.Requests, a.Stats.Total.Requests),
	)
}

// errorRate returns the fraction of the function's requests that failed, or 0 if there were no requests.
func (r functionRow) errorRate() float64 {
	return float64(r.Stats.Total.Errors) / float64(max(1, r.Stats.Total.Requests))
}

// containsAll reports whether every search word occurs in the function's namespace, name, environment or
// health label. The words must be in lower case.
func (r functionRow) containsAll(words []string) bool {
	text := strings.ToLower(r.Namespace + "/" + r.Name + " " + r.Spec.Environment.Name + " " + r.Health.Label)
	for _, word := range words {
		if !strings.Contains(text, word) {
			return false
		}
	}
	return true
}

// Sparkline returns the two series of the small bar chart in the row. The first series has a bar for each
// minute's requests. The second series is drawn on top of the first, and has a bar for each minute's errors.
func (r functionRow) Sparkline() []series {
	samples := fillMissingSamples(r.Stats, overviewWindow, overviewStep, time.Now())
	return newChart(samples, formatNumber, requestSeries, errorSeries).Series
}

// newFunctionTable filters and sorts rows, and returns one page of the result. The request's query parameters
// "q", "sort" and "page" select the filter, the order and the page. It modifies the rows slice in place.
func newFunctionTable(req *pageRequest, rows []functionRow) functionTable {
	words := strings.Fields(strings.ToLower(req.Query.Get("q")))
	rows = slices.DeleteFunc(rows, func(row functionRow) bool { return !row.containsAll(words) })
	if compare := rowOrders[req.Query.Get("sort")]; compare != nil {
		slices.SortStableFunc(rows, compare)
	}

	pageCount := (len(rows) + rowsPerPage - 1) / rowsPerPage
	pageNumber, _ := strconv.Atoi(req.Query.Get("page")) // A value that is not a number selects the first page.
	pageNumber = max(1, min(pageNumber, pageCount))
	start := (pageNumber - 1) * rowsPerPage
	end := min(start+rowsPerPage, len(rows))

	table := functionTable{
		Rows:    rows[start:end],
		Matches: len(rows),
		First:   start + 1,
		Last:    end,
	}
	if pageNumber > 1 {
		table.PreviousURL = req.URLWith("page", strconv.Itoa(pageNumber-1))
	}
	if end < len(rows) {
		table.NextURL = req.URLWith("page", strconv.Itoa(pageNumber+1))
	}
	return table
}

// A columnHeading is the template data for the heading of a sortable column.
type columnHeading struct {
	// Key identifies the column in the heading's CSS class and element id.
	Key   string
	Label string
	// URL links to the first page of the table, sorted by this column.
	URL string
	// IsSorted is true if the table is currently sorted by this column.
	IsSorted bool
}

// ColumnHeading returns the heading of a sortable column. sortKey is the column's key in rowOrders.
func (p *overviewPage) ColumnHeading(sortKey, label string) columnHeading {
	return columnHeading{
		Key:      cmp.Or(sortKey, "health"),
		Label:    label,
		URL:      p.URLWith("sort", sortKey, "page", ""),
		IsSorted: p.Query.Get("sort") == sortKey,
	}
}
