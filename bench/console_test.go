package bench

import (
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/client"
	"github.com/stokefn/stoke/internal/resource/condition"
	"github.com/stokefn/stoke/internal/stoketest"
)

// BenchmarkConsole times the console's overview page with 1,000 functions.
// The baselines are the same page with 10 functions, and listing the 1,000 functions through the API.
func BenchmarkConsole(b *testing.B) {
	const few, many, samples = 10, 1000, 50
	lang := node
	stoketest.Need(b, lang.needs...)
	stoke := stoketest.Start(b)
	stoke.Run("fn", "create", "f0", "--code", stoketest.File(b, "f.js", lang.hello("hello")), "--idletimeout=1")
	session := consoleSession(b, stoke)

	var medians, sizes []float64
	made := 1
	for _, n := range []int{few, many} {
		copyFunction(b, stoke, made, n)
		made = n
		req, err := http.NewRequestWithContext(b.Context(), http.MethodGet, stoke.API+"/console/", nil)
		stoketest.Must(b, err)
		req.Header.Set("Authorization", "Bearer "+session)
		var page stoketest.Response
		stoketest.Eventually(b, "every call is counted, and every instance has ended", func() bool {
			page = stoke.Do(req)
			return strings.Contains(strings.ReplaceAll(page.Body, ",", ""), fmt.Sprint(">", n-1, " in all")) && strings.Contains(page.Body, "Instances</dt><dd>0<")
		})
		medians = append(medians, percentileMS(timeEach(samples, func() { stoke.Do(req).Expect(b, http.StatusOK, "") }), 50))
		sizes = append(sizes, float64(len(page.Body))/1024)
	}
	list := percentileMS(timeEach(samples, func() {
		_, err := stoke.Client.Functions(stoke.Namespace).List(b.Context(), client.ListOptions{})
		stoketest.Must(b, err)
	}), 50)
	reportMetrics(b, medians[0], "10-ms", medians[1], "1000-ms", sizes[1], "1000-KiB", medians[1]/medians[0], "1000/10")
	reportAtMost(b, 3, medians[1]/list, "overview/list")
}

// copyFunction creates copies of the function f0, numbered from from to to-1. It calls each copy once, so that the copy has statistics.
func copyFunction(b *testing.B, stoke *stoketest.Server, from, to int) {
	functions := stoke.Client.Functions(stoke.Namespace)
	model, err := functions.Get(b.Context(), "f0")
	stoketest.Must(b, err)
	for i := from; i < to; i++ {
		name := fmt.Sprint("f", i)
		_, err := functions.Create(b.Context(), &v1.Function{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: model.Spec})
		stoketest.Must(b, err)
		_, err = functions.Await(b.Context(), name, func(fn *v1.Function) bool { return condition.Ready(fn).IsTrue() })
		stoketest.Must(b, err)
		resp, err := stoke.Client.Invoke(b.Context(), stoke.Namespace, name, client.Invocation{})
		stoketest.Must(b, err)
		stoketest.Must(b, resp.Body.Close())
	}
}

func consoleSession(b *testing.B, stoke *stoketest.Server) string {
	resp, err := stoke.HTTP.PostForm(stoke.API+"/console/session", url.Values{"token": {stoke.Token}})
	stoketest.Must(b, err)
	defer resp.Body.Close()
	session, err := io.ReadAll(resp.Body)
	stoketest.Must(b, err)
	return string(session)
}
