package pool

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/stokefn/stoke/internal/auth/token"
	"github.com/stokefn/stoke/internal/failure"
	"github.com/stokefn/stoke/internal/resource/store"
)

// A Session is the pool's end of a [Link]. The pool's mutex guards it.
type Session struct {
	pool *Pool
	// outbox is how the pool speaks without calling a dispatcher, which may be
	// holding its own lock while it calls the pool.
	outbox []Notice
	wake   chan struct{}
	syncs  map[uint64]chan struct{}
	// yielded orders sessions by when they last gave a slot up for another.
	yielded uint64
	guest   bool
	closed  bool
}

// Connect links a dispatcher to the pool. held lists the loans that it kept
// from an earlier link, which the pool relearns or recalls.
func (p *Pool) Connect(held []Loan) *Session { return p.connect(held, false) }

// Visit is Connect for a dispatcher that seldom has a request. It is lent only
// the slots that it asks for.
func (p *Pool) Visit(held []Loan) *Session { return p.connect(held, true) }

func (p *Pool) connect(held []Loan, guest bool) *Session {
	p.mu.Lock()
	defer p.mu.Unlock()
	s := &Session{pool: p, guest: guest, wake: make(chan struct{}, 1), syncs: map[uint64]chan struct{}{}}
	p.sessions = append(p.sessions, s)
	if p.grants != nil {
		s.sendLocked(*p.grants)
	}
	for _, loan := range held {
		in := p.instances[loan.Instance]
		if in == nil || in.fleet == nil {
			s.sendLocked(Recall{Version: loan.Version, Instance: loan.Instance, Slots: loan.Slots})
			continue
		}
		in.shareOf(s).lent += loan.Slots
		in.absent = max(0, in.absent-loan.Slots)
		if in.state == retiring {
			in.recallLocked(s, loan.Slots)
		}
		in.fleet.balanceLocked()
	}
	return s
}

// Announce tells every dispatcher of the tokens, now and whenever one connects.
func (p *Pool) Announce(tokens []token.Grant) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.grants = &Grants{tokens}
	for _, s := range p.sessions {
		s.sendLocked(*p.grants)
	}
}

// Sync returns once every connected dispatcher has seen the store as far as a
// mark, and has acted on all that the pool has told it.
func (p *Pool) Sync(ctx context.Context, mark store.Mark) error {
	p.mu.Lock()
	p.lastSync++
	var answers []chan struct{}
	for _, s := range p.sessions {
		answer := make(chan struct{})
		s.syncs[p.lastSync] = answer
		s.sendLocked(Sync{p.lastSync, mark})
		answers = append(answers, answer)
	}
	p.mu.Unlock()

	for _, answer := range answers {
		select {
		case <-answer:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

func (s *Session) sendLocked(n Notice) {
	s.outbox = append(s.outbox, n)
	s.rouse()
}

func (s *Session) rouse() {
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

// Receive implements [Link].
func (s *Session) Receive(ctx context.Context) ([]Notice, error) {
	select {
	case <-s.wake:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	s.pool.mu.Lock()
	defer s.pool.mu.Unlock()
	if s.closed {
		return nil, errors.New("the link to the pool is closed")
	}
	notices := s.outbox
	s.outbox = nil
	return notices, nil
}

// do runs a dispatcher's message under the pool's mutex, unless it came too late.
func (s *Session) do(handle func(p *Pool)) {
	s.pool.mu.Lock()
	defer s.pool.mu.Unlock()
	if !s.closed {
		handle(s.pool)
	}
}

// Ask implements [Link].
func (s *Session) Ask(d Demand) {
	s.do(func(p *Pool) {
		f := p.fleets[d.Version.UID]
		if d.Slots == 0 {
			if f != nil {
				delete(f.demands, s)
				f.balanceLocked()
			}
			return
		}
		version := p.view.Versions.Get(d.Version.Key)
		if version == nil || version.UID != d.Version.UID {
			s.sendLocked(Refusal{d.Version, *failure.FunctionNotFound.New("version %s has been deleted", d.Version.Name)})
			return
		}
		f = p.fleetLocked(version)
		f.demands[s] = d
		f.balanceLocked()
		if kept, _ := f.held(s); kept == 0 && f.count(ready) > 0 {
			s.sendLocked(Busy{d.Version})
		}
	})
}

// Return implements [Link].
func (s *Session) Return(instance string, slots int) {
	s.do(func(p *Pool) {
		if in := p.instances[instance]; in != nil && in.fleet != nil {
			in.takeBackLocked(s, slots)
			in.fleet.balanceLocked()
		}
	})
}

// Condemn implements [Link].
func (s *Session) Condemn(instance string, why Fault) {
	s.do(func(p *Pool) {
		if in := p.instances[instance]; in != nil && in.fleet != nil {
			in.condemnLocked(why)
			in.fleet.balanceLocked()
		}
	})
}

// Report implements [Link].
func (s *Session) Report(usage []Usage) {
	s.do(func(p *Pool) {
		now := time.Now()
		for _, u := range usage {
			if in := p.instances[u.Instance]; in != nil && in.fleet != nil {
				in.lastUsed = now
				in.fleet.overlapped = in.fleet.overlapped || u.Peak > 1
				if u.Served > 0 {
					in.fleet.servedLocked(now)
				}
			}
		}
	})
}

// Acknowledge implements [Link].
func (s *Session) Acknowledge(id uint64) {
	s.do(func(*Pool) {
		if answer, ok := s.syncs[id]; ok {
			close(answer)
			delete(s.syncs, id)
		}
	})
}

// Close takes back the slots of a dispatcher that has finished with them.
func (s *Session) Close() { s.end(false) }

// Abandon is Close for a dispatcher that is out of reach, and may still be using
// its slots. They are kept for it a while. If it is back later than that, the
// excess is recalled.
func (s *Session) Abandon() { s.end(true) }

func (s *Session) end(abandoned bool) {
	s.do(func(p *Pool) {
		s.closed = true
		s.rouse()
		p.sessions = slices.DeleteFunc(p.sessions, func(other *Session) bool { return other == s })
		for _, answer := range s.syncs {
			close(answer)
		}
		for _, f := range p.fleets {
			delete(f.demands, s)
			for _, in := range f.instances {
				if share := in.shares[s]; share != nil {
					if abandoned {
						in.awaitAbsentLocked(share.lent)
					}
					in.takeBackLocked(s, share.lent)
				}
			}
			f.balanceLocked()
		}
	})
}
