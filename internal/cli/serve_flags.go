package cli

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"

	"github.com/spf13/pflag"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/observe/otlp"
	"github.com/stokefn/stoke/internal/server"
)

func logFlags(flags *pflag.FlagSet, l *server.LogsConfig) {
	flags.DurationVar(&l.Retention, "log-retention", l.Retention, "how long functions' output is kept; 0 leaves it to --max-log-size")
	flags.StringVar(&l.Store.URL, "log-store", "", "keep functions' output in InfluxDB at http(s)://HOST:PORT/DATABASE, and not in the data directory")
	flags.StringVar(&l.Store.Username, "log-store-username", "", "InfluxDB's user")
	flags.StringVar(&l.Store.Password, "log-store-password", "", "InfluxDB's password; give it as STOKE_LOG_STORE_PASSWORD, which other users cannot see")
}

func buildFlags(flags *pflag.FlagSet, config *server.Config) {
	flags.DurationVar(&config.BuildTimeout, "build-timeout", config.BuildTimeout, "how long a build may take")
	flags.Func("build-env", "a `KEY=VALUE` that every build gets, such as a registry or a proxy (repeatable)", func(pair string) (err error) {
		config.BuildVariables, err = mergePairs(config.BuildVariables, []string{pair})
		return err
	})
}

func eventFlags(flags *pflag.FlagSet, e *server.EventsConfig) {
	flags.StringVar(&e.QueueURL, "queue-url", "", "keep events in this NATS cluster, and not in the data directory; none refuses all events")
	flags.StringVar(&e.QueueName, "queue-name", e.QueueName, "what the names of the queue's streams begin with")
	flags.IntVar(&e.QueueReplicas, "queue-replicas", 0, "the copies that the queue keeps of new streams (default 3 in a cluster)")
	flags.Func("broker", "a `TYPE.KEY=VALUE` for triggers that name no broker, such as kafka.bootstrapServers=HOST:9092 (repeatable)", func(pair string) (err error) {
		e.Brokers.Given, err = mergePairs(e.Brokers.Given, []string{pair})
		return err
	})
	flags.StringVar(&e.Brokers.Dir, "broker-dir", "", "a directory with more settings like those of --broker, such as passwords, each in a file named TYPE.KEY")
	flags.StringSliceVar(&e.WatchKinds, "watch-kinds", nil, "the kinds that watch triggers may name, each as PLURAL or PLURAL.GROUP")
}

func telemetryFlags(flags *pflag.FlagSet, t *otlp.Config) {
	flags.StringVar(&t.Endpoint, "otlp-endpoint", "", "export to the OpenTelemetry collector at this OTLP/HTTP URL, such as http://collector:4318")
	flags.StringSliceVar(&t.Signals, "otlp-signals", t.Signals, "what to export to --otlp-endpoint")
	flags.Func("otlp-headers", "headers to send to --otlp-endpoint, as `NAME=VALUE,...`", func(list string) (err error) {
		if t.Headers, err = mergePairs(t.Headers, splitCommas([]string{strings.TrimSpace(list)})); err != nil {
			return errors.New("want NAME=VALUE, with commas between several")
		}
		return nil
	})
	flags.Float64Var(&t.Ratio, "trace-ratio", t.Ratio, "the share of calls to trace, of those that come with no traceparent")
}

func sandboxFlags(flags *pflag.FlagSet, config *server.Config) {
	flags.StringVar(&config.Sandbox, "sandbox", config.Sandbox, "auto uses the layers that the kernel allows, strict refuses to start without all, and off is for debugging")
	flags.StringSliceVar(&config.SandboxRead, "sandbox-read", nil, "more files and directories that every function may read")
}

func securityFlags(flags *pflag.FlagSet, config *server.Config) {
	sandboxFlags(flags, config)
	flags.Func("allow-local", "the `services` on this machine that every function and build may connect to: all, or PORT or HOST:PORT with commas between", func(list string) error {
		for _, text := range splitCommas([]string{strings.ReplaceAll(list, " ", "")}) {
			service := v1.LocalService(text)
			if strings.EqualFold(text, "all") {
				config.AllowAllLocal = true
			} else if _, _, err := service.Split(); err != nil {
				return fmt.Errorf("%q %w, or all", text, err)
			} else {
				config.AllowLocal = append(config.AllowLocal, service)
			}
		}
		return nil
	})
	flags.StringVar(&config.TLS.Certificate, "tls-cert", "", "the router's certificate and chain, as PEM; it is read again when it changes")
	flags.StringVar(&config.TLS.Key, "tls-key", "", "the key of --tls-cert")
	flags.StringVar(&config.APITLS.Certificate, "api-tls-cert", "", "the API's certificate and chain")
	flags.StringVar(&config.APITLS.Key, "api-tls-key", "", "the key of --api-tls-cert")
	flags.Func("trusted-proxies", "the `addresses` or CIDRs whose Forwarded and X-Forwarded-* headers are believed", func(list string) error {
		for _, text := range splitCommas([]string{strings.ReplaceAll(list, " ", "")}) {
			prefix, err := netip.ParsePrefix(text)
			if ip, notAddress := netip.ParseAddr(text); notAddress == nil {
				prefix, err = ip.Prefix(ip.BitLen())
			}
			if err != nil {
				return fmt.Errorf("%q is neither an address nor a CIDR such as 10.0.0.0/8", text)
			}
			config.TrustedProxies = append(config.TrustedProxies, prefix)
		}
		return nil
	})
}

// kubernetesFlags are those that the chart sets.
func kubernetesFlags(flags *pflag.FlagSet, k *server.KubernetesConfig) {
	text := func(value *string, name, usage string) { flags.StringVar(value, name, *value, "Kubernetes: "+usage) }
	text(&k.KeysDir, "keys-dir", "where the Secret stoke-keys is mounted")
	text(&k.PeerListen, "peer-listen", "the address at which control takes routers and collectors")
	text(&k.ControlAddress, "control-address", "where routers and collectors find control")
	text(&k.HealthListen, "health-listen", "the address for probes")
	text(&k.PodIP, "pod-ip", "where standbys reach this process while it leads")
	text(&k.S3URL, "s3-url", "keep archives at http(s)://ENDPOINT/BUCKET[/PREFIX], and not in the data directory")
	text(&k.S3Region, "s3-region", "the bucket's region")
	text(&k.FetcherImage, "fetcher-image", "the image of the fetcher")
	text(&k.PullPolicy, "image-pull-policy", "the pull policy of the fetcher's and the built-in runtimes' images")
	text(&k.PodSecurity, "pod-security", "the Pod Security level that functions' pods may not exceed")
	text(&k.FetcherResources, "fetcher-resources", "the fetcher's requests and limits, as JSON")
	text(&k.IngressClass, "ingress-class", "the class of routes' Ingresses")
	text(&k.Node, "node", "the node that the collector runs on")
	text(&k.PodLogs, "pod-logs", "the kubelet's directory of pods' logs")
	flags.StringToStringVar(&k.RuntimeImages, "runtime-images", nil, "Kubernetes: the built-in runtimes' images, as node-env=IMAGE,...")
	flags.StringSliceVar(&k.Namespaces, "namespaces", nil, "Kubernetes: the namespaces to serve (default all)")
	flags.StringSliceVar(&k.ServiceAccounts, "service-accounts", nil, "Kubernetes: the service accounts that functions may use, each as NAME or NAMESPACE/NAME")
	flags.StringSliceVar(&k.PullSecrets, "pull-secrets", nil, "Kubernetes: the pull secrets that every function's pod gets")
	flags.StringSliceVar(&k.IngressAnnotations, "ingress-annotations", k.IngressAnnotations, "Kubernetes: the annotations that routes may set, each a name or a prefix and *")
	flags.StringSliceVar(&k.SharedHosts, "shared-hosts", nil, "Kubernetes: the hosts that the Ingresses of several namespaces may have, or * for all")
	flags.BoolVar(&k.NetworkPolicies, "network-policies", k.NetworkPolicies, "Kubernetes: keep a network policy in each namespace that has functions")
	flags.DurationVar(&k.ShutdownDelay, "shutdown-delay", k.ShutdownDelay, "Kubernetes: how long a router takes requests after SIGTERM")
}
