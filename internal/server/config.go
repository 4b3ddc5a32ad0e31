package server

import (
	"log/slog"
	"net/netip"
	"runtime/debug"
	"time"

	"go.opentelemetry.io/otel/trace"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/backend/local"
	"github.com/stokefn/stoke/internal/limit"
	"github.com/stokefn/stoke/internal/observe/otlp"
)

// The backends.
const (
	Local      = "local"
	Kubernetes = "kubernetes"
)

// The roles.
const (
	Control   = "control"
	Router    = "router"
	Collector = "collector"
)

// KubernetesConfig is the settings that only that backend has.
type KubernetesConfig struct {
	Context string
	// Namespaces are those that are served, or none for all.
	Namespaces []string
	KeysDir    string
	// PeerListen is where control listens for the other roles, and ControlAddress
	// where they find it. HealthListen is where every role answers probes.
	PeerListen, ControlAddress, HealthListen string
	// PodIP is where standbys reach this process while it leads.
	PodIP string
	// ShutdownDelay is how long a router that was told to stop goes on taking requests.
	ShutdownDelay time.Duration

	S3URL, S3Region string

	FetcherImage, PullPolicy string
	RuntimeImages            map[string]string
	PullSecrets              []string
	// FetcherResources is a container's resources, as JSON.
	FetcherResources string
	PodSecurity      string
	ServiceAccounts  []string

	// These are described in kube.Exposure.
	IngressClass                    string
	IngressAnnotations, SharedHosts []string
	// NetworkPolicies has control keep a kube.Isolator.
	NetworkPolicies bool

	Node, PodLogs string
}

// Config is a server's settings.
type Config struct {
	// Backend is [Local] or [Kubernetes].
	Backend string
	// Roles are those that this process plays. On one machine that is all of them.
	Roles   []string
	DataDir string
	// PublicURL, if set, is where users reach the router.
	PublicURL string
	// The addresses of the public router, the API, and the router that only
	// functions can use.
	Listen, APIListen, InternalListen string

	// TLS is the router's, and APITLS the API's.
	TLS, APITLS KeyPair

	// These are described in local.DriverOptions.
	Sandbox     string
	SandboxRead []string
	// AllowLocal are the services on this machine that every function and build may reach. AllowAllLocal opens them all.
	AllowLocal    []v1.LocalService
	AllowAllLocal bool

	// These are described in dispatch.Options.
	TrustedProxies         []netip.Prefix
	DialTimeout, KeepAlive time.Duration
	Retries                int

	// DrainTimeout bounds the wait for requests in flight when the server stops.
	DrainTimeout time.Duration
	// MaxInstances is described in pool.Options.
	MaxInstances int
	// PoolShrinkAfter is how long after a burst a pool returns to its size.
	PoolShrinkAfter time.Duration

	// These are described in builder.Options.
	BuildTimeout   time.Duration
	BuildVariables map[string]string
	// CacheDir, if set, holds the builds' cache in place of DataDir.
	CacheDir string

	// ArchiveGrace is how long an archive that nothing refers to is kept, or 0 for ever.
	ArchiveGrace time.Duration

	Events     EventsConfig
	Telemetry  otlp.Config
	Logs       LogsConfig
	Kubernetes KubernetesConfig
	Limits     limit.Set
	Log        *slog.Logger

	tracer trace.Tracer // while the server runs, if it traces
}

// Defaults returns the settings that apply unless they are changed.
func Defaults() Config {
	limits := limit.Defaults()
	if total := local.MachineMemory(); total > 0 {
		limits.Memory.Max = total * 3 / 4 >> 20 << 20
	}
	return Config{
		Sandbox:      local.SandboxAuto,
		Backend:      Local,
		Roles:        []string{Control, Router, Collector},
		ArchiveGrace: 24 * time.Hour,
		BuildTimeout: 15 * time.Minute,
		Telemetry:    otlp.Config{Signals: []string{otlp.Traces, otlp.Logs}, Ratio: 1},
		Events:       EventsConfig{QueueName: "stoke"},
		Logs:         LogsConfig{Retention: 7 * 24 * time.Hour},
		Kubernetes: KubernetesConfig{
			KeysDir:    "/etc/stoke/keys",
			PeerListen: ":8891", ControlAddress: "127.0.0.1:8891", HealthListen: ":8892",
			PodIP:              "127.0.0.1",
			ShutdownDelay:      5 * time.Second,
			PullPolicy:         "IfNotPresent",
			PodSecurity:        "baseline",
			FetcherResources:   "{}",
			IngressAnnotations: []string{"*"},
			NetworkPolicies:    true,
			PodLogs:            "/var/log/pods",
		},
		Listen:          "127.0.0.1:8888",
		APIListen:       "127.0.0.1:8889",
		InternalListen:  "127.0.0.1:0",
		DialTimeout:     2 * time.Second,
		KeepAlive:       time.Minute,
		Retries:         3,
		DrainTimeout:    time.Minute,
		MaxInstances:    256,
		PoolShrinkAfter: 15 * time.Second,
		Limits:          limits,
		Log:             slog.Default(),
	}
}

// version is stamped into a release by the linker.
var version string

// Version is that of this build.
func Version() string {
	if version != "" {
		return version
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "devel"
}
