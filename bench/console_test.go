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

// BenchmarkConsole compares the overview of 1,000 functions with that of 10, and with listing the 1,000 by the API.
func BenchmarkConsole(b *testing.B) {
	const few, many, samples = 10, 1000, 50
	l := node
	stoketest.Need(b, l.needs...)
	s := stoketest.Start(b)
	s.Run("fn", "create", "f0", "--code", stoketest.File(b, "f.js", l.hello("hello")), "--idletimeout=1")
	session := consoleSession(b, s)

	var medians, sizes []float64
	made := 1
	for _, n := range []int{few, many} {
		copyFunction(b, s, made, n)
		made = n
		req, err := http.NewRequestWithContext(b.Context(), http.MethodGet, s.API+"/console/", nil)
		stoketest.Must(b, err)
		req.Header.Set("Authorization", "Bearer "+session)
		var page stoketest.Response
		stoketest.Eventually(b, "every call is counted, and every instance has ended", func() bool {
			page = s.Do(req)
			return strings.Contains(strings.ReplaceAll(page.Body, ",", ""), fmt.Sprint(">", n-1, " in all")) && strings.Contains(page.Body, "Instances</dt><dd>0<")
		})
		medians = append(medians, milliseconds(timeEach(samples, func() { s.Do(req).Expect(b, http.StatusOK, "") }), 50))
		sizes = append(sizes, float64(len(page.Body))/1024)
	}
	list := milliseconds(timeEach(samples, func() {
		_, err := s.Client.Functions(s.Namespace).List(b.Context(), client.ListOptions{})
		stoketest.Must(b, err)
	}), 50)
	figures(b, medians[0], "10-ms", medians[1], "1000-ms", sizes[1], "1000-KiB", medians[1]/medians[0], "1000/10")
	atMost(b, 3, medians[1]/list, "overview/list")
}

// copyFunction makes functions like f0, numbered from one number up to another, and calls each so that it has a history.
func copyFunction(b *testing.B, s *stoketest.Server, from, to int) {
	functions := s.Client.Functions(s.Namespace)
	model, err := functions.Get(b.Context(), "f0")
	stoketest.Must(b, err)
	for i := from; i < to; i++ {
		name := fmt.Sprint("f", i)
		_, err := functions.Create(b.Context(), &v1.Function{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: model.Spec})
		stoketest.Must(b, err)
		_, err = functions.Await(b.Context(), name, func(fn *v1.Function) bool { return condition.Ready(fn).IsTrue() })
		stoketest.Must(b, err)
		resp, err := s.Client.Invoke(b.Context(), s.Namespace, name, client.Invocation{})
		stoketest.Must(b, err)
		stoketest.Must(b, resp.Body.Close())
	}
}

func consoleSession(b *testing.B, s *stoketest.Server) string {
	resp, err := s.HTTP.PostForm(s.API+"/console/session", url.Values{"token": {s.Token}})
	stoketest.Must(b, err)
	defer resp.Body.Close()
	session, err := io.ReadAll(resp.Body)
	stoketest.Must(b, err)
	return string(session)
}
