package bench

import (
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/condition"
	"github.com/stokefn/stoke/internal/stoketest"
)

// forEachParallel calls work for each number from 0 to n-1, from atOnce goroutines, and returns the first error.
// A goroutine stops when one of its calls fails.
func forEachParallel(n, atOnce int, work func(i int) error) error {
	var workers errgroup.Group
	var next atomic.Int64
	for range atOnce {
		workers.Go(func() error {
			for i := next.Add(1); i <= int64(n); i = next.Add(1) {
				if err := work(int(i - 1)); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return workers.Wait()
}

// createFunctions creates the functions f<from> to f<to-1>, each with a separate package and route.
// It waits until all the functions and routes are ready.
func createFunctions(b *testing.B, stoke *stoketest.Server, lang language, from, to int) {
	ctx := b.Context()
	api := stoke.Client
	namespace := stoke.Namespace
	stoketest.Must(b, forEachParallel(to-from, 16, func(i int) error {
		meta := metav1.ObjectMeta{Name: fmt.Sprint("f", from+i)}
		pkg := &v1.Package{ObjectMeta: meta}
		fn := &v1.Function{ObjectMeta: meta}
		route := &v1.HTTPTrigger{ObjectMeta: meta}
		pkg.Spec.Environment.Name = lang.name
		pkg.Spec.Deployment.Literal = []byte(lang.hello(fmt.Sprint("hello ", from+i)))
		fn.Spec.Environment.Name = lang.name
		fn.Spec.Package.PackageRef.Name = meta.Name
		fn.Spec.IdleTimeout = new(3600)
		route.Spec.RelativeURL = "/" + meta.Name
		route.Spec.FunctionReference.Name = meta.Name
		_, err := api.Packages(namespace).Create(ctx, pkg)
		if err != nil {
			return err
		}
		_, err = api.Functions(namespace).Create(ctx, fn)
		if err != nil {
			return err
		}
		_, err = api.HTTPTriggers(namespace).Create(ctx, route)
		return err
	}))
	for i := from; i < to; i++ {
		stoketest.Eventually(b, "a function and its route are ready", func() bool {
			fn, fnErr := api.Functions(namespace).Get(ctx, fmt.Sprint("f", i))
			route, routeErr := api.HTTPTriggers(namespace).Get(ctx, fmt.Sprint("f", i))
			return fnErr == nil && routeErr == nil && condition.Ready(fn).IsTrue() && condition.Ready(route).IsTrue()
		})
	}
}

// BenchmarkScale measures a server that has 10,000 functions and routes. For restart time and memory,
// the baseline has 1,000 functions. For throughput and route changes, the baseline has 10.
func BenchmarkScale(b *testing.B) {
	const few, some, many = 10, 1000, 10_000
	stoketest.Need(b, node.needs...)
	small := stoketest.Start(b)
	large := stoketest.Start(b)
	createFunctions(b, small, node, 0, few)
	createFunctions(b, large, node, 0, some)
	restartSome, memorySome := measureRestart(b, large, some)
	createFunctions(b, large, node, some, many)
	restartMany, memoryMany := measureRestart(b, large, many)
	reportMetrics(b, restartSome, "restart-1k-ms", restartMany, "restart-ms", memorySome, "memory-1k-MiB", memoryMany, "memory-MiB")
	reportAtMost(b, many/some, restartMany/restartSome, "restart/1k")
	reportAtMost(b, many/some, memoryMany/memorySome, "memory/1k")

	for _, s := range []*stoketest.Server{small, large} {
		s.Deploy("hello", stoketest.File(b, "hello.js", node.hello("hello")), "--concurrency=1")
	}
	results := compareThroughput(b, large.Router+"/hello", small.Router+"/hello")
	withMany := results[0]
	withFew := results[1]
	reportMetrics(b, withMany.rate, "req/s", withFew.rate, "few-req/s")
	reportAtLeast(b, 0.9, withMany.rate/withFew.rate, "rate/few")

	var changesMany, changesFew []time.Duration
	for i := range 50 {
		changesMany = append(changesMany, measureRouteChange(b, large, i))
		changesFew = append(changesFew, measureRouteChange(b, small, i))
	}
	reportMetrics(b, percentileMS(changesMany, 50), "change-ms", percentileMS(changesFew, 50), "few-change-ms")
	reportAtMost(b, 2, percentileMS(changesMany, 50)/percentileMS(changesFew, 50), "change/few")
}

// measureRestart restarts a server three times. took is the median time, in milliseconds, from a start until the
// last function responds. memory is the server's memory, in MiB, shortly after the last restart.
func measureRestart(b *testing.B, stoke *stoketest.Server, functions int) (took, memory float64) {
	var times []time.Duration
	for range 3 {
		stoke.Stop()
		times = append(times, timeAfterPause(b, func() error {
			stoke.Launch()
			return fetch(noKeepAliveClient, fmt.Sprint(stoke.Router, "/f", functions-1), fmt.Sprint("hello ", functions-1))
		}))
	}
	time.Sleep(5 * time.Second) // let the controllers reconcile every object once
	return percentileMS(times, 50), treePSS(b, stoke.ServerPID())
}

// measureRouteChange changes a route's path, and returns the time until the new path responds.
func measureRouteChange(b *testing.B, stoke *stoketest.Server, i int) time.Duration {
	routes := stoke.Client.HTTPTriggers(stoke.Namespace)
	path := fmt.Sprint("/moved", i)
	route, err := routes.Get(b.Context(), "f0")
	stoketest.Must(b, err)
	route.Spec.RelativeURL = path
	route.ResourceVersion = ""
	return timeAfterPause(b, func() error {
		_, err := routes.Replace(b.Context(), route)
		for began := time.Now(); err == nil && stoke.Get(path).Status != http.StatusOK; time.Sleep(100 * time.Microsecond) {
			if time.Since(began) > time.Minute {
				return fmt.Errorf("%s is not served", path)
			}
		}
		return err
	})
}

// BenchmarkMemory measures the memory of a server and its child processes, when idle and with 1,000 live Python instances.
func BenchmarkMemory(b *testing.B) {
	const instances = 1000
	stoketest.Need(b, python.needs...)
	stoke := stoketest.Start(b)
	time.Sleep(2 * time.Second)
	reportAtMost(b, 50, treePSS(b, stoke.ServerPID()), "idle-MiB")

	createFunctions(b, stoke, python, 0, instances)
	stoketest.Must(b, forEachParallel(instances, 8, func(i int) error {
		return fetch(stoke.HTTP, fmt.Sprint(stoke.Router, "/f", i), fmt.Sprint("hello ", i))
	}))
	memory := treePSS(b, stoke.ServerPID())
	if live := len(stoke.Instances("")) - stoke.CountWarm(python.name); live < instances {
		b.Fatalf("only %d instances are alive", live)
	}
	reportAtMost(b, 6<<10, memory, "thousand-MiB")
}
