package console

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/stokefn/stoke/api/v1"
)

func TestTheOverviewSortsAndFiltersBeforeItPages(t *testing.T) {
	wantByQuery := map[string]string{
		"":                    "1-50 of 120, from f0, between [] and [/?page=2]",
		"page=3":              "101-120 of 120, from f100, between [/?page=2] and []",
		"page=99":             "101-120 of 120, from f100, between [/?page=2] and []",
		"page=-1&sort=nope":   "1-50 of 120, from f0, between [] and [/?page=2&sort=nope]",
		"sort=p95&page=2":     "51-100 of 120, from f69, between [/?page=1&sort=p95] and [/?page=3&sort=p95]",
		"q=SHOP+f11&sort=p95": "1-11 of 11, from f119, between [] and []",
	}
	for query, want := range wantByQuery {
		rows := make([]functionRow, 120)
		for i := range rows {
			rows[i].Function = &v1.Function{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: fmt.Sprint("f", i)}}
			rows[i].Stats.Total.P95 = float64(i)
		}
		r := httptest.NewRequest(http.MethodGet, "/?"+query, nil)
		table := newFunctionTable(&pageRequest{r: r, Query: r.URL.Query()}, rows)
		got := fmt.Sprintf("%d-%d of %d, from %s, between [%s] and [%s]",
			table.First, table.Last, table.Matches, table.Rows[0].Name, table.PreviousURL, table.NextURL)
		if got != want {
			t.Errorf("%q gives %s, want %s", query, got, want)
		}
	}
}
