package bench

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/stoketest"
)

// BenchmarkTemplates compares a server that has 3,000 routes with regular expressions of one shape, with a server that has 30.
// It calls the last route, and a path of 4 KiB that matches no route.
func BenchmarkTemplates(b *testing.B) {
	const few, many = 30, 3000
	for _, shape := range []struct{ name, template, path, longPath string }{
		{"segment", "/item%d-{id:[0-9]+}", "/item%d-42", "/item7-" + strings.Repeat("1234567890", 400) + "x"},
		{"spanning", "/{folder:.*}/report%d.pdf", "/a/b/report%d.pdf", strings.Repeat("/reports12", 400)},
	} {
		b.Run(shape.name, func(b *testing.B) {
			large := startWithTemplates(b, shape.template, shape.path, many)
			small := startWithTemplates(b, shape.template, shape.path, few)
			found := compareThroughput(b, large.Router+fmt.Sprintf(shape.path, many-1), small.Router+fmt.Sprintf(shape.path, few-1))
			reportMetrics(b, found[0].rate, "req/s", found[1].rate, "few-req/s")
			reportAtMost(b, 2, found[1].rate/found[0].rate, "time/few")

			var missingLarge, missingSmall []float64
			for range loadRounds {
				missingLarge = append(missingLarge, load{url: large.Router + shape.longPath, duration: loadTime, expectsRefusals: true}.run(b).rate)
				missingSmall = append(missingSmall, load{url: small.Router + shape.longPath, duration: loadTime, expectsRefusals: true}.run(b).rate)
			}
			reportMetrics(b, median(missingLarge), "404-req/s", median(missingSmall), "few-404-req/s")
			reportAtMost(b, 2, median(missingSmall)/median(missingLarge), "404-time/few")
		})
	}
}

// startWithTemplates starts a server with some number of routes to one function. template and path are formats that take a route's number.
func startWithTemplates(b *testing.B, template, path string, count int) *stoketest.Server {
	stoketest.Need(b, node.needs...)
	stoke := stoketest.Start(b)
	stoke.Deploy("hello", stoketest.File(b, "hello.js", node.hello("hello")), "--concurrency=1")
	stoketest.Must(b, forEachParallel(count, 16, func(i int) error {
		route := &v1.HTTPTrigger{}
		route.Name = fmt.Sprint("r", i)
		route.Spec.RelativeURL = fmt.Sprintf(template, i)
		route.Spec.FunctionReference.Name = "hello"
		_, err := stoke.Client.HTTPTriggers(stoke.Namespace).Create(b.Context(), route)
		return err
	}))
	for i := range count {
		stoketest.Eventually(b, "a route is served", func() bool { return stoke.Get(fmt.Sprintf(path, i)).Status == http.StatusOK })
	}
	return stoke
}
