package server

import (
	"context"
	"errors"
	"net/http"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
	"k8s.io/klog/v2"

	"github.com/stokefn/stoke/internal/auth/peer"
	"github.com/stokefn/stoke/internal/backend/kube"
	"github.com/stokefn/stoke/internal/backend/kube/collector"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/resource/store"
)

// A member is one process of an installation on Kubernetes.
type member struct {
	*Config
	cluster *kube.Cluster
	store   *kube.Store
	view    *store.View
}

// A role is wired when it is made, before the view runs. It calls ready once it
// can be sent requests, and runs until ctx ends and it has drained.
type role func(ctx context.Context, ready func()) error

func runKubernetes(ctx context.Context, config *Config) error {
	if config.TLS != (KeyPair{}) || config.APITLS != (KeyPair{}) {
		return errors.New("the TLS flags are for one machine; on Kubernetes an Ingress or a Gateway ends TLS")
	}
	klog.SetSlogLogger(config.Log)
	cluster, err := kube.Connect(config.Kubernetes.Context)
	if err != nil {
		return err
	}
	m := &member{Config: config, cluster: cluster, store: &kube.Store{Cluster: cluster, Namespaces: config.Kubernetes.Namespaces}}
	m.view = store.NewView(m.store, m.Kubernetes.Namespaces...)
	if !m.plays(Control) {
		// Routers need none of these, and may not read them.
		m.view.Omit(kind.Environment, kind.Package, kind.Secret, kind.ConfigMap, kind.TimeTrigger, kind.QueueTrigger, kind.WatchTrigger, kind.Canary)
	}

	var roles []role
	for name, wire := range map[string]func(context.Context) (role, error){Control: m.control, Router: m.router, Collector: m.collector} {
		if m.plays(name) {
			r, err := wire(ctx)
			if err != nil {
				return err
			}
			roles = append(roles, r)
		}
	}
	if m.plays(Control) || m.plays(Router) {
		defer start(func(ctx context.Context) { m.view.Run(ctx, m.Log) })()
	}

	var ready atomic.Int32
	health, err := m.listenHealth(func() bool { return int(ready.Load()) == len(roles) })
	if err != nil {
		return err
	}
	defer health.drain(ctx)
	go func() { _ = health.serve() }() // if it fails, so do the probes

	m.Log.Info("starting", "roles", m.Roles, "installation", cluster.Namespace, "version", Version())
	group, running := errgroup.WithContext(ctx)
	for _, r := range roles {
		group.Go(func() error { return r(running, func() { ready.Add(1) }) })
	}
	if err := group.Wait(); ctx.Err() == nil || !errors.Is(err, context.Canceled) {
		return err
	}
	return nil
}

func (m *member) listenHealth(ready func() bool) (*endpoint, error) {
	health, err := m.listen("health-listen", m.Kubernetes.HealthListen, m.otherConnections())
	if err != nil {
		return nil, err
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(http.ResponseWriter, *http.Request) {})
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if !ready() {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	})
	health.server.Handler = mux
	return health, nil
}

// keyAndControl returns a role's key, and the public key of the control role.
func (m *member) keyAndControl(item string) (key peer.Key, control string, err error) {
	secret, err := kube.ReadKey(m.Kubernetes.KeysDir, item)
	if err == nil {
		control, err = kube.ReadKey(m.Kubernetes.KeysDir, kube.ControlPublicItem)
	}
	return peer.Key(secret), control, err
}

func (m *member) collector(context.Context) (role, error) {
	k := &m.Kubernetes
	if k.Node == "" {
		return nil, errors.New("the collector role needs --node, the name of the node that it runs on")
	}
	key, control, err := m.keyAndControl(kube.CollectorItem)
	c := &collector.Collector{Dir: k.PodLogs, Limits: m.Limits, Send: collector.Sender(k.ControlAddress, key.Client(control)), Log: m.Log}
	return func(ctx context.Context, ready func()) error {
		ready()
		c.Run(ctx, m.cluster, k.Namespaces, k.Node)
		return nil
	}, err
}
