package kube

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/compute/agent"
	"github.com/stokefn/stoke/internal/compute/pool"
	"github.com/stokefn/stoke/internal/release/builder"
	"github.com/stokefn/stoke/internal/sleep"
)

// builderLinger is how long a builder's pod, with what it has downloaded, waits for another build.
const builderLinger = 10 * time.Minute

// idleBuilders are the pods between builds, each with the timer that ends it.
type idleBuilders struct {
	mu   sync.Mutex
	pods map[*pod]*time.Timer
}

func (i *idleBuilders) put(p *pod) {
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.pods == nil {
		i.pods = map[*pod]*time.Timer{}
	}
	i.pods[p] = time.AfterFunc(builderLinger, func() {
		i.mu.Lock()
		defer i.mu.Unlock()
		delete(i.pods, p)
		p.discard(0)
	})
}

// take returns one that was made for env as it is now, or nil.
func (i *idleBuilders) take(env *v1.Environment) *pod {
	i.mu.Lock()
	defer i.mu.Unlock()
	for p, timer := range i.pods {
		if p.env.UID != env.UID {
			continue
		}
		if p.env.Generation != env.Generation || p.ended.Err() != nil {
			timer.Reset(0)
		} else if timer.Stop() {
			delete(i.pods, p)
			return p
		}
	}
	return nil
}

// Recipe implements [builder.Runner].
func (d *Driver) Recipe(env *v1.Environment) (string, error) {
	if err := d.checkPod(d.Template.builderPod("", env, d.Limits.BuildMemory.Max)); err != nil {
		return "", err
	}
	_, recipe, err := d.Template.builderOf(env)
	return recipe, err
}

// Stage implements [builder.Runner]. No pod may have code before it is claimed.
func (d *Driver) Stage(context.Context, *v1.Environment, string, string) {}

// WithBuilder implements [builder.Runner].
func (d *Driver) WithBuilder(ctx context.Context, env *v1.Environment, note func(string), work func(io.ReadWriter) error) (err error) {
	var last string
	delayed := func(why string) {
		if why != last {
			note("waiting for the builder: " + why)
		}
		last = why
	}
	p := d.builders.take(env)
	if p == nil {
		if p, err = d.startBuilder(ctx, env); err != nil {
			return err
		}
	}
	alive, cancel := p.whileAlive(ctx)
	defer cancel()
	stop := p.reportDelay(delayed)
	conn, err := p.dialAgent(alive)
	stop()
	if err == nil {
		defer context.AfterFunc(alive, func() { _ = conn.Close() })()
		err = work(conn)
		_ = conn.Close() // all that matters has been read
	}
	if err == nil || errors.As(err, new(*agent.Failure)) {
		d.builders.put(p)
		return err
	}

	defer p.discard(0)
	switch {
	case !errors.Is(err, agent.ErrLost) || ctx.Err() != nil:
		return err
	case !p.endsSoon(ctx):
		return fmt.Errorf("%w: %w", builder.ErrInterrupted, err)
	// The agent succeeds only when it is told to stop, as it is by an eviction or a node's shutdown.
	case p.Ending() == deleted, p.Ending() == unready, strings.HasPrefix(p.Ending(), "exited with status 0"), strings.HasPrefix(p.Ending(), "ended: Evicted"):
		return fmt.Errorf("%w: its pod %s", builder.ErrInterrupted, p.Ending())
	case strings.HasPrefix(p.Ending(), pool.OutOfMemory):
		return fmt.Errorf("it ran out of memory (the environment's builder.container.resources, or the server's --%s)", d.Limits.BuildMemory.Flag)
	}
	return errors.New("its pod " + p.Ending())
}

// startBuilder tries once, unlike [Driver.create]: the controller repeats an interrupted build, and says so in its log.
func (d *Driver) startBuilder(ctx context.Context, env *v1.Environment) (*pod, error) {
	name := fmt.Sprintf("%.44s-builder-%s", env.Name, strings.ToLower(rand.Text()[:10]))
	manifest, err := d.Template.builderPod(name, env, d.Limits.BuildMemory.Max)
	if err != nil {
		return nil, err
	}
	p := d.track(manifest, env)
	if err = d.post(ctx, manifest); err == nil {
		return p, nil
	}
	p.discard(0)
	// A quota or a missing service account is forbidden too, and passes.
	if apierrors.IsInvalid(err) || errors.Is(err, errForbiddenSecret) || strings.Contains(err.Error(), "violates PodSecurity") {
		return nil, fmt.Errorf("its pod was refused: %w", err)
	}
	return nil, fmt.Errorf("%w: %w", builder.ErrInterrupted, err)
}

// dialAgent connects to a builder once it listens.
func (p *pod) dialAgent(ctx context.Context) (net.Conn, error) {
	select {
	case <-p.ready:
	case <-ctx.Done():
	}
	for ; ctx.Err() == nil; sleep.For(ctx, 50*time.Millisecond) {
		dialer := tls.Dialer{NetDialer: &net.Dialer{Timeout: lastWords}, Config: p.driver.Template.Key.Client(p.address.Proof)}
		if conn, err := dialer.DialContext(ctx, "tcp", p.address.Addr); err == nil {
			return conn, nil
		}
	}
	return nil, agent.ErrLost
}
