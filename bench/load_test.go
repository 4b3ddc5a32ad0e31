package bench

import (
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stokefn/stoke/internal/stoketest"
)

const (
	connections   = 32
	loadTime      = 10 * time.Second
	mostInstances = 8
)

// BenchmarkLoad keeps connections busy from a function's first request on, with
// the defaults of each way to create it. The baseline is one runtime, called
// directly over as many connections.
func BenchmarkLoad(b *testing.B) {
	for _, l := range languages {
		for _, way := range []string{"create", "deploy"} {
			b.Run(l.name+"/"+way, func(b *testing.B) {
				launcher, s := newLauncher(b, l), stoketest.Start(b)
				file := stoketest.File(b, "hello"+l.extension, l.hello("hello"))
				if way == "deploy" {
					s.Run("deploy", file)
				} else {
					s.Run("fn", "create", "hello", "--code", file, "--url", "/hello")
				}
				s.AwaitWarm(l.name, 3)

				through, failures := press(s.HTTP, s.Router+"/hello")
				instances := len(s.Instances("hello")) // none is reaped so soon, so this is the peak
				s.Stop()
				client, stop := launcher.start(b, file)
				direct, directFailures := press(client, "http://runtime/")
				stop()

				reportLoad(b, through, direct, append(failures, directFailures...))
				b.ReportMetric(float64(instances), "instances")
				if instances > mostInstances {
					b.Errorf("%d instances were started; the target is %d", instances, mostInstances)
				}
			})
		}
	}
}

func reportLoad(b *testing.B, through, direct []time.Duration, failures []error) {
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(len(through))/loadTime.Seconds(), "req/s")
	b.ReportMetric(float64(len(through))/float64(len(direct)), "stoke/direct")
	b.ReportMetric(milliseconds(through, 99), "p99-ms")
	b.ReportMetric(float64(len(failures)), "errors")
	if len(failures) > 0 {
		b.Errorf("%d requests failed, the first with: %v", len(failures), failures[0])
	}
}

// press calls a URL from every connection, without a pause, for loadTime.
func press(client *http.Client, url string) (times []time.Duration, failures []error) {
	var timesOf [connections][]time.Duration
	var failuresOf [connections][]error
	var wg sync.WaitGroup
	end := time.Now().Add(loadTime)
	for i := range connections {
		wg.Go(func() {
			for began := time.Now(); began.Before(end); began = time.Now() {
				if err := fetch(client, url, "hello"); err != nil {
					failuresOf[i] = append(failuresOf[i], err)
				}
				timesOf[i] = append(timesOf[i], time.Since(began))
			}
		})
	}
	wg.Wait()
	return slices.Concat(timesOf[:]...), slices.Concat(failuresOf[:]...)
}
