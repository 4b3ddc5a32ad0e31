//go:build !cluster

package test

import (
	"fmt"
	"net/http"
	"sync"
	"testing"

	"github.com/stokefn/stoke/internal/events/broker"
	"github.com/stokefn/stoke/internal/events/broker/brokertest"
	"github.com/stokefn/stoke/internal/stoketest"
)

func TestNoMessageIsLostWhenTheServerAndTheBrokerAreKilled(t *testing.T) {
	stoketest.Need(t, stoketest.Node)
	brokertest.Each(t, func(t *testing.T, queueType string, b brokertest.Broker) {
		const count, batch = 5000, 1000
		s, in := stoketest.Start(t), b.NewTopic(t, "in")

		// A call counts only if its answer can arrive. Those that a fault catches in flight must come again.
		var mu sync.Mutex
		var done, limit, caught int
		arrived, struck := map[string]bool{}, make(chan struct{})
		r := newBrokerReader(t, s, "f", func(body string) int {
			mu.Lock()
			if wait := struck; len(arrived) >= limit && !arrived[body] {
				caught++
				mu.Unlock()
				select {
				case <-wait:
				case <-t.Context().Done():
				}
				return http.StatusServiceUnavailable
			}
			defer mu.Unlock()
			arrived[body], done = true, done+1
			return http.StatusOK
		})
		locked := func(test func() bool) func() bool {
			return func() bool {
				mu.Lock()
				defer mu.Unlock()
				return test()
			}
		}
		r.read(queueType, in, b.Settings(), "maxRetries: 10")

		server, both := []func(){s.Kill, s.Launch}, []func(){b.Kill, s.Kill, s.Launch, b.Launch}
		for round, fault := range [][]func(){server, {b.Kill, b.Launch}, server, both, nil} {
			var messages []broker.Message
			for i := range batch {
				body := fmt.Append(nil, round*batch+i)
				messages = append(messages, broker.Message{Key: body, Body: body})
			}
			mu.Lock()
			if limit, caught = round*batch+batch/2, 0; fault == nil {
				limit = count
			}
			close(struck)
			struck = make(chan struct{})
			mu.Unlock()
			stoketest.Eventually(t, "the broker has accepted them", func() bool { return b.Publish(in, messages...) == nil })
			stoketest.Eventually(t, "calls are in flight", locked(func() bool { return caught > 0 || fault == nil }))
			for _, step := range fault {
				step()
			}
		}
		stoketest.Eventually(t, "all have arrived", locked(func() bool { return len(arrived) == count }))
		r.awaitStatus(`"lag":0,`, `"status":"True"`)
		s.Stop()
		mu.Lock()
		defer mu.Unlock()
		t.Logf("%d messages: %d calls, of which %d repeated one that had succeeded", count, len(r.await(0)), done-count)
	}, brokertest.Mortal)
}
