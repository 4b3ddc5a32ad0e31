package kube

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/compute/agent"
	"github.com/stokefn/stoke/internal/compute/pool"
	"github.com/stokefn/stoke/internal/release/builder"
	"github.com/stokefn/stoke/internal/retry"
)

const (
	agentDialTimeout  = 5 * time.Second
	agentDialInterval = 50 * time.Millisecond
)

// Recipe implements [builder.Runner].
func (d *Driver) Recipe(env *v1.Environment) (string, error) {
	manifest, err := d.Template.builderPod("", env, d.Limits.BuildMemory.Max)
	if err != nil {
		return "", err
	}
	if err := d.precheckSecrets(manifest); err != nil {
		return "", err
	}
	choice, err := d.Template.chooseBuilder(env)
	return choice.recipe, err
}

// DescribeRuntime implements [builder.Runner]. A pod has only the interpreter of its image.
func (d *Driver) DescribeRuntime(env *v1.Environment) agent.TargetRuntime {
	return agent.TargetRuntime{IsBuiltIn: d.Template.isBuiltIn(env)}
}

// Preload implements [builder.Runner]. It does nothing, because a warm pod must not
// hold any function's code before a function claims the pod.
func (d *Driver) Preload(context.Context, *v1.Environment, string, string) {}

// WithBuilder implements [builder.Runner]. It reuses an idle builder pod of env, or starts a new pod.
func (d *Driver) WithBuilder(ctx context.Context, env *v1.Environment, note func(string), work func(io.ReadWriter) error) error {
	builderPod, err := d.takeOrStartBuilder(ctx, env)
	if err != nil {
		return err
	}
	err = builderPod.withAgent(ctx, note, work)
	// An agent that reports a failed build is still healthy, so its pod is kept too.
	if err == nil || errors.As(err, new(*agent.Failure)) {
		d.idleBuilders.put(builderPod)
		return err
	}

	defer builderPod.discard(0)
	if !errors.Is(err, agent.ErrLost) || ctx.Err() != nil {
		return err
	}
	if !builderPod.awaitEnd(ctx) {
		return fmt.Errorf("%w: %w", builder.ErrInterrupted, err)
	}
	return d.builderExitError(builderPod.ExitReason())
}

// builderExitError returns the error of a build whose pod ended during the build.
func (d *Driver) builderExitError(exitReason string) error {
	switch {
	case isDisruption(exitReason):
		return fmt.Errorf("%w: its pod %s", builder.ErrInterrupted, exitReason)
	case strings.HasPrefix(exitReason, pool.ExitOutOfMemory):
		return fmt.Errorf("it ran out of memory (the environment's builder.container.resources, or the server's --%s)", d.Limits.BuildMemory.Flag)
	}
	return errors.New("its pod " + exitReason)
}

// isDisruption reports whether a builder pod's exit reason means that the cluster ended the pod, and not the build.
func isDisruption(exitReason string) bool {
	// The agent exits with status 0 only when it is signalled to stop, as in an eviction or a node's shutdown.
	wasSignalled := strings.HasPrefix(exitReason, "exited with status 0")
	wasEvictedByKubelet := strings.HasPrefix(exitReason, "ended: Evicted")
	return exitReason == exitDeleted || exitReason == exitUnready || wasSignalled || wasEvictedByKubelet
}

func (d *Driver) takeOrStartBuilder(ctx context.Context, env *v1.Environment) (*pod, error) {
	if idle := d.idleBuilders.take(env); idle != nil {
		return idle, nil
	}
	return d.startBuilder(ctx, env)
}

// startBuilder creates a builder pod for env. Unlike [Driver.createPodWithRetry], it makes only one
// attempt, because the build controller retries an interrupted build and notes the retry in the build's log.
func (d *Driver) startBuilder(ctx context.Context, env *v1.Environment) (*pod, error) {
	name := fmt.Sprintf("%.44s-builder-%s", env.Name, randomSuffix())
	manifest, err := d.Template.builderPod(name, env, d.Limits.BuildMemory.Max)
	if err != nil {
		return nil, err
	}
	builderPod := d.track(manifest, env)
	err = d.createPod(ctx, manifest)
	if err == nil {
		return builderPod, nil
	}
	builderPod.discard(0)
	if isPermanentRefusal(err) {
		return nil, fmt.Errorf("its pod was refused: %w", err)
	}
	return nil, fmt.Errorf("%w: %w", builder.ErrInterrupted, err)
}

// isPermanentRefusal reports whether an error from creating a pod would recur on every retry.
// Not every Forbidden error is permanent: a full quota or a missing service account may be temporary.
func isPermanentRefusal(err error) bool {
	return apierrors.IsInvalid(err) || errors.Is(err, errForbiddenSecret) || strings.Contains(err.Error(), "violates PodSecurity")
}

// withAgent calls work with a connection to the agent in a builder pod. The connection is closed
// early if ctx or the pod ends. While the pod is starting, note receives each new reason for the delay.
func (p *pod) withAgent(ctx context.Context, note func(string), work func(io.ReadWriter) error) error {
	alive, cancel := p.whileAlive(ctx)
	defer cancel()

	var lastReason string
	stopReporting := p.reportDelay(func(reason string) {
		if reason != lastReason {
			note("waiting for the builder: " + reason)
		}
		lastReason = reason
	})
	conn, err := p.dialAgent(alive)
	stopReporting()
	if err != nil {
		return err
	}

	stopClosing := context.AfterFunc(alive, func() { _ = conn.Close() })
	defer stopClosing()
	err = work(conn)
	_ = conn.Close() // work has read the whole result, so a failure to close loses nothing.
	return err
}

// dialAgent connects to the agent in a builder pod, and retries until the agent listens.
// It returns [agent.ErrLost] if ctx ends first.
func (p *pod) dialAgent(ctx context.Context) (net.Conn, error) {
	select {
	case <-p.ready:
	case <-ctx.Done():
	}
	for ctx.Err() == nil {
		dialer := tls.Dialer{
			NetDialer: &net.Dialer{Timeout: agentDialTimeout},
			Config:    p.driver.Template.Key.Client(p.address.Proof),
		}
		conn, err := dialer.DialContext(ctx, "tcp", p.address.Addr)
		if err == nil {
			return conn, nil
		}
		retry.Sleep(ctx, agentDialInterval)
	}
	return nil, agent.ErrLost
}
