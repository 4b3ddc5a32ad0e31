package ratelimit

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stokefn/stoke/internal/stoketest"
)

// countAllowed sends n requests at once, and returns how many are allowed.
func countAllowed(l *Limiter, limit Limit, client Client, n int) (allowed int) {
	for range n {
		if l.Take(limit, client) == 0 {
			allowed++
		}
	}
	return allowed
}

func TestTheBurstIsTheCountAndItRefillsEvenly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := New()
		limit := Limit{Route: "r", Count: 10, Period: time.Minute}
		ada := Client{Token: "ada"}
		stoketest.Equal(t, "the first burst", countAllowed(l, limit, ada, 100), 10)
		stoketest.Equal(t, "the wait", l.Take(limit, ada), 6*time.Second)
		stoketest.Equal(t, "another client's burst", countAllowed(l, limit, Client{Token: "bob"}, 100), 10)
		stoketest.Equal(t, "the burst on another route", countAllowed(l, Limit{Route: "s", Count: 7, Period: time.Second}, ada, 100), 7)

		time.Sleep(13 * time.Second)
		stoketest.Equal(t, "what 13 seconds allow", countAllowed(l, limit, ada, 100), 2)
		stoketest.Equal(t, "the next wait", l.Take(limit, ada), 5*time.Second)
		time.Sleep(time.Hour)
		stoketest.Equal(t, "the burst after a long pause", countAllowed(l, limit, ada, 100), 10)
	})
}

func TestAFloodOfClientsUsesBoundedMemoryAndFreesNoHeavyUser(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := New()
		limit := Limit{Count: 10, Period: time.Minute}
		heavy := Client{Token: "heavy"}
		countAllowed(l, limit, heavy, 10)
		for i := range MaxClients * 3 / 2 {
			if l.Take(limit, Client{Token: fmt.Sprint(i)}) != 0 {
				t.Fatalf("new client %d was refused", i)
			}
		}
		remembered := 0
		for i := range l.shards {
			remembered += len(l.shards[i].wholeAt)
		}
		stoketest.Equal(t, "the number of clients remembered", remembered, MaxClients)
		stoketest.Equal(t, "what the heavy user is allowed", countAllowed(l, limit, heavy, 1), 0)
	})
}
