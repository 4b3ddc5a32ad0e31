// Package ratelimit limits how often each client may call each route, in bounded memory.
//
// It uses the generic cell rate algorithm, which acts as a token bucket but stores a single time for each client:
// the time at which the client's allowance will be whole again.
//
// A limiter remembers at most [MaxClients] clients. To make room, it forgets a client whose allowance is whole or nearly so.
// A flood of new addresses can therefore give a client a new allowance early, but cannot make the limiter refuse anyone else.
package ratelimit

import (
	"hash/maphash"
	"net/netip"
	"sync"
	"time"
)

const (
	// Clients are spread over shards, so that requests rarely wait for the same lock.
	shardCount      = 64
	clientsPerShard = 2048
	// MaxClients is how many pairs of a route and a client a limiter remembers.
	MaxClients = shardCount * clientsPerShard
	// evictionSampleSize is how many clients are compared to choose a client to forget.
	evictionSampleSize = 8
)

// A Limit allows Count requests in each Period. A client may send all of them at once.
type Limit struct {
	// Route identifies the route. Each route, and each limit that it has had, is counted separately.
	Route  string
	Count  int
	Period time.Duration
}

// A Client is a token's name, or else a network.
type Client struct {
	Token   string
	Network netip.Prefix
}

// A Limiter counts the requests of clients. It is safe for concurrent use.
type Limiter struct {
	seed    maphash.Seed
	started time.Time
	shards  [shardCount]shard
}

type shard struct {
	mu sync.Mutex
	// wholeAt maps the hash of a limit and a client to when the client's allowance will be whole, as the time since the limiter started.
	wholeAt map[uint64]time.Duration
}

// New returns a limiter that has counted nothing.
func New() *Limiter { return &Limiter{seed: maphash.MakeSeed(), started: time.Now()} }

// Take counts a client's request and returns 0, if the limit allows the request.
// Otherwise it counts nothing, and returns how long the client must wait.
func (l *Limiter) Take(limit Limit, client Client) (wait time.Duration) {
	key := maphash.Comparable(l.seed, struct {
		Limit
		Client
	}{limit, client})
	s := &l.shards[key%shardCount]
	s.mu.Lock()
	defer s.mu.Unlock()

	now := time.Since(l.started)
	wholeAt, isKnown := s.wholeAt[key]
	cost := limit.Period / time.Duration(limit.Count)
	wholeAt = max(wholeAt, now) + cost
	// The whole allowance is the cost of Count requests. Rounding can make that a little less than Period.
	if wait := wholeAt - now - cost*time.Duration(limit.Count); wait > 0 {
		return wait
	}
	if !isKnown {
		s.makeRoomLocked()
	}
	s.wholeAt[key] = wholeAt
	return 0
}

// makeRoomLocked makes sure that the shard can take one more client.
func (s *shard) makeRoomLocked() {
	if s.wholeAt == nil {
		s.wholeAt = map[uint64]time.Duration{}
	}
	if len(s.wholeAt) < clientsPerShard {
		return
	}
	var soonest uint64
	compared := 0
	for key, wholeAt := range s.wholeAt { // a map's random order makes this a random sample
		if compared == 0 || wholeAt < s.wholeAt[soonest] {
			soonest = key
		}
		compared++
		if compared == evictionSampleSize {
			break
		}
	}
	delete(s.wholeAt, soonest)
}
