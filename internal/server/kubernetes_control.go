package server

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"sync"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/auth/peer"
	"github.com/stokefn/stoke/internal/auth/token"
	"github.com/stokefn/stoke/internal/backend/kube"
	"github.com/stokefn/stoke/internal/backend/kube/collector"
	"github.com/stokefn/stoke/internal/compute/link"
	"github.com/stokefn/stoke/internal/compute/pool"
	"github.com/stokefn/stoke/internal/events/async"
	"github.com/stokefn/stoke/internal/observe/meter"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/storage/blob"
	"github.com/stokefn/stoke/internal/storage/blob/s3"
)

// maxStartingPods bounds the pods of one environment that start at once. The
// cluster does the work, so it is not this machine's cores that count.
const maxStartingPods = 64

// A candidate is the control role on Kubernetes, which acts while it holds the lease.
type candidate struct {
	*control
	key              peer.Key
	token, routerURL string
	lease            *kube.Lease
	pods             *kube.Driver
	links            *link.Host
	apiEndpoint      *endpoint
	peers            *endpoint
}

func (m *member) control(ctx context.Context) (role, error) {
	k := &m.Kubernetes
	secret, err := kube.ReadKey(k.KeysDir, kube.ControlItem)
	if err != nil {
		return nil, err
	}
	host, err := os.Hostname()
	if err != nil {
		return nil, err
	}
	c := &candidate{key: peer.Key(secret), routerURL: cmp.Or(m.PublicURL, m.serviceURL("stoke-router"))}
	c.lease = &kube.Lease{Cluster: m.cluster, Identity: identity(host, k.PodIP), Alone: k.S3URL == "", Log: m.Log}
	if c.token, err = kube.ReadKey(k.KeysDir, kube.TokenItem); err != nil {
		return nil, err
	}
	template, err := m.template(c.key)
	if err != nil {
		return nil, err
	}
	blobs, err := m.openBlobs(ctx)
	if err != nil {
		return nil, err
	}
	if c.apiEndpoint, err = m.listen("api-listen", m.APIListen, m.otherConnections()); err != nil {
		return nil, err
	}
	if c.peers, err = m.listen("peer-listen", k.PeerListen, m.otherConnections()); err != nil {
		return nil, err
	}
	recorder, closeLogs, err := m.openLogs(ctx)
	if err != nil {
		return nil, err
	}

	watchKinds := m.Events.WatchKinds
	if watchKinds == nil {
		watchKinds = []string{"pods", "services", "replicationcontrollers", "jobs.batch"} // Fission's
	}
	var isolator *kube.Isolator
	if k.NetworkPolicies {
		isolator = kube.NewIsolator(m.cluster, m.view, m.Log)
	}
	c.pods = kube.NewDriver(kube.DriverOptions{
		Cluster: m.cluster, Namespaces: k.Namespaces, Template: template, Isolator: isolator, View: m.view, Blobs: blobs, Limits: m.Limits, Log: m.Log,
	})
	c.control = newControl(m.Config, backend{
		view: m.view, blobs: blobs, recorder: recorder, driver: c.pods, runner: c.pods,
		watchable: m.cluster.Watchable(watchKinds), link: (*pool.Pool).Visit, confirm: kube.Confirm,
		maxStarting:   maxStartingPods,
		checkFunction: c.pods.CheckFunction,
		ignored:       kube.Ignored,
		checks:        c.checkLinks,
	})
	exposure := kube.Exposure{Class: k.IngressClass, Annotations: k.IngressAnnotations, SharedHosts: k.SharedHosts, Namespaces: k.Namespaces}
	c.controllers = append(c.controllers, kube.NewExposer(m.cluster, m.view, exposure, m.Log).Run, kube.Warner(m.store, m.view, m.Log))
	if isolator != nil {
		c.controllers = append(c.controllers, isolator.Run)
	}
	c.links = link.NewHost(c.pool)
	return func(ctx context.Context, ready func()) error { return errors.Join(c.run(ctx, ready), closeLogs()) }, nil
}

func (m *member) serviceURL(name string) string { return "http://" + name + "." + m.cluster.Namespace }

func (m *member) template(key peer.Key) (*kube.Template, error) {
	k := &m.Kubernetes
	t := &kube.Template{
		Installation:  m.cluster.Namespace,
		FetcherImage:  k.FetcherImage,
		RuntimeImages: k.RuntimeImages,
		PullPolicy:    corev1.PullPolicy(k.PullPolicy),
		PullSecrets:   k.PullSecrets,
		Variables:     variables(m.serviceURL("stoke-router"), m.serviceURL("stoke-internal"), passKeyOf(key.Derive(kube.RouterItem))),
		Key:           key,
		Privilege:     kube.Privilege{Level: k.PodSecurity, ServiceAccounts: k.ServiceAccounts},
	}
	if t.FetcherImage == "" {
		return nil, errors.New("the control role needs --fetcher-image; 'make images' builds it")
	}
	if err := json.Unmarshal([]byte(k.FetcherResources), &t.FetcherResources); err != nil {
		return nil, fmt.Errorf("--fetcher-resources: %w", err)
	}
	if err := t.Privilege.Validate(); err != nil {
		return nil, fmt.Errorf("--pod-security: %w", err)
	}
	return t, nil
}

func (m *member) openBlobs(ctx context.Context) (blob.Store, error) {
	if err := os.MkdirAll(m.DataDir, 0o700); err != nil {
		return nil, fmt.Errorf("create the data directory: %w", err)
	}
	if k := &m.Kubernetes; k.S3URL != "" {
		return s3.Open(ctx, s3.Config{URL: k.S3URL, Region: k.S3Region, TempDir: m.DataDir})
	}
	return blob.OpenDir(filepath.Join(m.DataDir, "archives"))
}

func (c *candidate) checkLinks() []v1.Check {
	n := c.links.Links()
	return []v1.Check{{Name: "routers", Healthy: n > 0, Message: fmt.Sprintf("%d linked to the pool", n)}}
}

// run stands by until it has the lease, and then leads until ctx ends or the lease is lost.
func (c *candidate) run(ctx context.Context, ready func()) error {
	for _, e := range []*endpoint{c.apiEndpoint, c.peers} {
		e.listener = standBy(e.listener, c.lease)
		defer e.close()
	}
	if err := c.view.AwaitSynced(ctx); err != nil {
		return err
	}
	ready()
	if err := c.lease.Acquire(ctx); err != nil {
		return err
	}

	leading, resign := context.WithCancel(ctx)
	defer resign()
	// A leader that stops by choice drains. One that has lost the lease has no time to.
	draining, cutOff := context.WithCancel(context.Background())
	defer cutOff()
	var lost error
	release := start(func(ctx context.Context) {
		lost = c.lease.Hold(ctx)
		cutOff()
		resign()
	})
	err := c.lead(leading, draining)
	release()
	return cmp.Or(lost, err)
}

func (c *candidate) lead(ctx, draining context.Context) error {
	// A standby's view may lag, and would then repeat a timer's firing, or take a new function for a deleted one.
	if err := c.view.CatchUp(ctx, kind.Function, kind.TimeTrigger, kind.QueueTrigger, kind.WatchTrigger); err != nil {
		return err
	}
	defer start(c.recorder.Run)()
	tokens, err := token.Open(ctx, kube.Tokens{Cluster: c.lease.Cluster}, c.token, c.pool.Announce)
	if err != nil {
		return err
	}
	letGo := start(c.pods.Run)
	defer letGo()
	survivors, err := c.pods.Survivors(ctx)
	if err != nil {
		return err
	}
	c.pool.Recover(survivors)
	c.Log.Info("leading", "adopted", len(survivors))

	// Deferred calls stop the parts in the reverse of this order. The pool stops
	// last, when neither routers nor pods can hear of it, so they carry on.
	defer start(c.pool.Run)()
	defer letGo()
	defer c.links.Close()
	defer start(c.dispatcher.Run)()
	defer c.events.close()
	defer start(c.controllers...)()

	endpoints, serving := errgroup.WithContext(ctx)
	c.apiEndpoint.server.Handler = c.api(serving, tokens, c.routerURL)
	c.servePeers()
	endpoints.Go(c.apiEndpoint.serve)
	endpoints.Go(c.peers.serve)
	drainEvents := c.events.start()
	<-serving.Done()

	c.Log.Info("draining")
	deadline, cancel := context.WithTimeout(draining, c.DrainTimeout)
	defer cancel()
	var wg sync.WaitGroup
	wg.Go(func() { c.apiEndpoint.drain(deadline) })
	wg.Go(func() { drainEvents(deadline) })
	wg.Wait()
	c.peers.drain(deadline) // last, so that routers can store calls meanwhile
	return endpoints.Wait()
}

// servePeers lets routers link to the pool, store calls and report counts, and collectors deliver logs, and neither do the other's.
func (c *candidate) servePeers() {
	routers, collectors := c.key.Derive(kube.RouterItem).Public(), c.key.Derive(kube.CollectorItem).Public()
	routes := map[string]*http.ServeMux{routers: http.NewServeMux(), collectors: http.NewServeMux()}
	routes[routers].Handle("GET "+link.Path, c.links)
	routes[routers].Handle("POST "+async.Path, c.events.calls)
	routes[routers].Handle("POST "+meter.Path, meter.Receiver(c.ledger.Add))
	routes[collectors].Handle("POST "+collector.Path, collector.Receiver(c.view, c.recorder))
	c.peers.listener = tls.NewListener(c.peers.listener, c.key.Server(routers, collectors))
	c.peers.server.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { routes[peer.Of(r.TLS)].ServeHTTP(w, r) })
}
