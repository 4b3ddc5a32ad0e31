package dispatch

import (
	"context"
	"sync"
	"time"

	"github.com/stokefn/stoke/internal/compute/pool"
	"github.com/stokefn/stoke/internal/sleep"
)

const (
	// reportInterval must be well under the pool's shortest idle timeout.
	reportInterval = 200 * time.Millisecond
	reconnectPause = 200 * time.Millisecond
	// syncTimeout is how long a dispatcher that is behind the store may hold up
	// the controllers. After that it drops its link, and they go on without it.
	syncTimeout = 10 * time.Second
)

// Run keeps the dispatcher linked to the pool until ctx ends. While it is not,
// requests go on using the slots that were lent, and the others wait.
func (d *Dispatcher) Run(ctx context.Context) {
	var wg sync.WaitGroup
	wg.Go(func() { d.report(ctx) })
	for ctx.Err() == nil {
		// Slots neither come nor go without a link, so the list stays true.
		var held []pool.Loan
		d.eachQueue(func(q *queue) { held = q.appendHeldLocked(held) })
		if link, err := d.opts.Connect(ctx, held); err == nil {
			d.setLink(link)
			d.listen(ctx, link)
			d.setLink(nil)
			link.Close()
		}
		sleep.For(ctx, reconnectPause)
	}
	wg.Wait()
	d.eachQueue(func(q *queue) {
		for _, l := range q.loans {
			l.closeIdleLocked(time.Now())
		}
	})
}

// eachQueue calls visit with each queue locked in turn.
func (d *Dispatcher) eachQueue(visit func(*queue)) {
	d.queues.Range(func(_, found any) bool {
		q := found.(*queue)
		q.mu.Lock()
		defer q.mu.Unlock()
		visit(q)
		return true
	})
}

func (d *Dispatcher) setLink(link pool.Link) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.link = link
	d.eachQueue(func(q *queue) { q.setLinkLocked(link) })
}

// listen acts on the pool's notices until the link fails.
func (d *Dispatcher) listen(ctx context.Context, link pool.Link) {
	var syncs sync.WaitGroup
	defer syncs.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	for {
		notices, err := link.Receive(ctx)
		if err != nil {
			return
		}
		for _, notice := range notices {
			switch n := notice.(type) {
			case pool.Loan:
				q := d.lockQueue(n.Version)
				q.borrowLocked(n)
				q.mu.Unlock()
			case pool.Recall:
				q := d.lockQueue(n.Version)
				q.recallLocked(n)
				q.mu.Unlock()
			case pool.Ended:
				q := d.lockQueue(n.Version)
				q.mournLocked(n)
				q.mu.Unlock()
			case pool.Busy:
				q := d.lockQueue(n.Version)
				q.busyElsewhere = time.Now()
				q.mu.Unlock()
			case pool.Grants:
				if d.opts.OnGrants != nil {
					d.opts.OnGrants(n.Tokens)
				}
			case pool.Refusal:
				q := d.lockQueue(n.Version)
				q.refuseLocked(&n.Failure)
				q.mu.Unlock()
			case pool.Sync:
				syncs.Go(func() {
					defer time.AfterFunc(syncTimeout, cancel).Stop()
					if d.view.Await(ctx, n.Mark) == nil {
						link.Acknowledge(n.ID)
					}
				})
			}
		}
	}
}

// report tells the pool which instances are in use, and tidies the queues.
func (d *Dispatcher) report(ctx context.Context) {
	ticker := time.NewTicker(reportInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case now := <-ticker.C:
			var usage []pool.Usage
			d.eachQueue(func(q *queue) {
				for _, l := range q.loans {
					usage = l.appendUsageLocked(usage)
					l.closeIdleLocked(now.Add(-d.opts.KeepAlive))
				}
				if len(q.loans) == 0 && q.waiters.Len() == 0 && len(q.turns.all) == 0 && q.timer == nil {
					q.dropped = true
					d.queues.CompareAndDelete(q.ref.UID, q)
				}
			})
			d.mu.Lock()
			link := d.link
			d.mu.Unlock()
			if link != nil && len(usage) > 0 {
				link.Report(usage)
			}
		}
	}
}
