//go:build !cluster

package events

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
	brokertest.Each(t, func(t *testing.T, queueType string, testBroker brokertest.Broker) {
		const count, batch = 1000, 200
		stoke := stoketest.Start(t)
		topic := testBroker.NewTopic(t, "in")

		// A call counts as processed only if its response can reach the server. Once limit messages are processed, calls for
		// new messages block until the next round and then fail. The kills hit those calls in flight, so their messages must be delivered again.
		var mu sync.Mutex
		var succeeded, limit, blocked int
		arrived := map[string]bool{}
		nextRound := make(chan struct{})
		consumer := newBrokerConsumer(t, stoke, "f", func(body string) int {
			mu.Lock()
			if len(arrived) >= limit && !arrived[body] {
				wait := nextRound
				blocked++
				mu.Unlock()
				select {
				case <-wait:
				case <-t.Context().Done():
				}
				return http.StatusServiceUnavailable
			}
			defer mu.Unlock()
			arrived[body] = true
			succeeded++
			return http.StatusOK
		})
		locked := func(test func() bool) func() bool {
			return func() bool {
				mu.Lock()
				defer mu.Unlock()
				return test()
			}
		}
		consumer.subscribe(queueType, topic, testBroker.Settings(), "maxRetries: 10")

		restartServer := []func(){stoke.Kill, stoke.Launch}
		restartBoth := []func(){testBroker.Kill, stoke.Kill, stoke.Launch, testBroker.Launch}
		for round, fault := range [][]func(){restartServer, {testBroker.Kill, testBroker.Launch}, restartServer, restartBoth, nil} {
			var messages []broker.Message
			for i := range batch {
				body := fmt.Append(nil, round*batch+i)
				messages = append(messages, broker.Message{Key: body, Body: body})
			}
			mu.Lock()
			limit = round*batch + batch/2
			blocked = 0
			if fault == nil {
				limit = count
			}
			close(nextRound)
			nextRound = make(chan struct{})
			mu.Unlock()
			stoketest.Eventually(t, "the broker has accepted the messages", func() bool { return testBroker.Publish(topic, messages...) == nil })
			stoketest.Eventually(t, "calls are in flight", locked(func() bool { return blocked > 0 || fault == nil }))
			for _, step := range fault {
				step()
			}
		}
		stoketest.Eventually(t, "all have arrived", locked(func() bool { return len(arrived) == count }))
		consumer.awaitStatus(`"lag":0,`, `"status":"True"`)
		stoke.Stop()
		mu.Lock()
		defer mu.Unlock()
		t.Logf("%d messages: %d calls, of which %d repeated one that had succeeded", count, len(consumer.awaitCalls(0)), succeeded-count)
	}, brokertest.Killable)
}
