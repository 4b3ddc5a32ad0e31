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

// each does some work for every number below n, so many at once.
func each(n, atOnce int, work func(i int) error) error {
	var workers errgroup.Group
	var next atomic.Int64
	for range atOnce {
		workers.Go(func() (err error) {
			for i := next.Add(1); err == nil && i <= int64(n); i = next.Add(1) {
				err = work(int(i - 1))
			}
			return err
		})
	}
	return workers.Wait()
}

// populate makes the functions f<from> up to f<to>, each with a package and a route of its own, and waits until they are in effect.
func populate(b *testing.B, s *stoketest.Server, l language, from, to int) {
	ctx, c, ns := b.Context(), s.Client, s.Namespace
	stoketest.Must(b, each(to-from, 16, func(i int) error {
		meta := metav1.ObjectMeta{Name: fmt.Sprint("f", from+i)}
		pkg, fn, route := &v1.Package{ObjectMeta: meta}, &v1.Function{ObjectMeta: meta}, &v1.HTTPTrigger{ObjectMeta: meta}
		pkg.Spec.Environment.Name, pkg.Spec.Deployment.Literal = l.name, []byte(l.hello(fmt.Sprint("hello ", from+i)))
		fn.Spec.Environment.Name, fn.Spec.Package.PackageRef.Name, fn.Spec.IdleTimeout = l.name, meta.Name, new(3600)
		route.Spec.RelativeURL, route.Spec.FunctionReference.Name = "/"+meta.Name, meta.Name
		_, err := c.Packages(ns).Create(ctx, pkg)
		if err == nil {
			_, err = c.Functions(ns).Create(ctx, fn)
		}
		if err == nil {
			_, err = c.HTTPTriggers(ns).Create(ctx, route)
		}
		return err
	}))
	for i := from; i < to; i++ {
		stoketest.Eventually(b, "a function and its route are ready", func() bool {
			fn, fnErr := c.Functions(ns).Get(ctx, fmt.Sprint("f", i))
			route, routeErr := c.HTTPTriggers(ns).Get(ctx, fmt.Sprint("f", i))
			return fnErr == nil && routeErr == nil && condition.Ready(fn).IsTrue() && condition.Ready(route).IsTrue()
		})
	}
}

// BenchmarkScale compares a server that has 10,000 functions and routes with one that has 10, or for growth 1,000.
func BenchmarkScale(b *testing.B) {
	const few, some, many = 10, 1000, 10_000
	stoketest.Need(b, node.needs...)
	small, large := stoketest.Start(b), stoketest.Start(b)
	populate(b, small, node, 0, few)
	populate(b, large, node, 0, some)
	restartSome, memorySome := restart(b, large, some)
	populate(b, large, node, some, many)
	restartMany, memoryMany := restart(b, large, many)
	figures(b, restartSome, "restart-1k-ms", restartMany, "restart-ms", memorySome, "memory-1k-MiB", memoryMany, "memory-MiB")
	atMost(b, many/some, restartMany/restartSome, "restart/1k")
	atMost(b, many/some, memoryMany/memorySome, "memory/1k")

	for _, s := range []*stoketest.Server{small, large} {
		s.Deploy("hello", stoketest.File(b, "hello.js", node.hello("hello")), "--concurrency=1")
	}
	results := compare(b, large.Router+"/hello", small.Router+"/hello")
	withMany, withFew := results[0], results[1]
	figures(b, withMany.rate, "req/s", withFew.rate, "few-req/s")
	atLeast(b, 0.9, withMany.rate/withFew.rate, "rate/few")

	var changesMany, changesFew []time.Duration
	for i := range 50 {
		changesMany, changesFew = append(changesMany, moveRoute(b, large, i)), append(changesFew, moveRoute(b, small, i))
	}
	figures(b, milliseconds(changesMany, 50), "change-ms", milliseconds(changesFew, 50), "few-change-ms")
	atMost(b, 2, milliseconds(changesMany, 50)/milliseconds(changesFew, 50), "change/few")
}

// restart returns the median milliseconds from a server's start to its last function's answer, and its MiB soon after.
func restart(b *testing.B, s *stoketest.Server, functions int) (took, memory float64) {
	var times []time.Duration
	for range 3 {
		s.Stop()
		times = append(times, timed(b, func() error {
			s.Launch()
			return fetch(newConnections, fmt.Sprint(s.Router, "/f", functions-1), fmt.Sprint("hello ", functions-1))
		}))
	}
	time.Sleep(5 * time.Second) // for its controllers to look at everything once
	return milliseconds(times, 50), pssOf(b, s.ServerPID())
}

// moveRoute times a change of path, until the new one answers.
func moveRoute(b *testing.B, s *stoketest.Server, i int) time.Duration {
	routes, path := s.Client.HTTPTriggers(s.Namespace), fmt.Sprint("/moved", i)
	route, err := routes.Get(b.Context(), "f0")
	stoketest.Must(b, err)
	route.Spec.RelativeURL, route.ResourceVersion = path, ""
	return timed(b, func() error {
		_, err := routes.Replace(b.Context(), route)
		for began := time.Now(); err == nil && s.Get(path).Status != http.StatusOK; time.Sleep(100 * time.Microsecond) {
			if time.Since(began) > time.Minute {
				return fmt.Errorf("%s is not served", path)
			}
		}
		return err
	})
}

// BenchmarkMemory weighs all of a server's processes, when it is idle and when it has 1,000 live Python instances.
func BenchmarkMemory(b *testing.B) {
	const instances = 1000
	stoketest.Need(b, python.needs...)
	s := stoketest.Start(b)
	time.Sleep(2 * time.Second)
	atMost(b, 50, pssOf(b, s.ServerPID()), "idle-MiB")

	populate(b, s, python, 0, instances)
	stoketest.Must(b, each(instances, 8, func(i int) error { return fetch(s.HTTP, fmt.Sprint(s.Router, "/f", i), fmt.Sprint("hello ", i)) }))
	memory := pssOf(b, s.ServerPID())
	if live := len(s.Instances("")) - s.Warm(python.name); live < instances {
		b.Fatalf("only %d instances are alive", live)
	}
	atMost(b, 6<<10, memory, "thousand-MiB")
}
