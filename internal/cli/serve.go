package cli

import (
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/datadir"
	"github.com/stokefn/stoke/internal/server"
)

func (a *app) serveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "serve", Short: "Run the platform",
		Long:    "Run the platform on this machine, or a part of it on Kubernetes, until SIGTERM or an interrupt.\nEvery flag can be set by a variable: --api-listen by STOKE_API_LISTEN.",
		Example: "  stoke serve\n  stoke serve --listen :8080 --data-dir /var/lib/stoke",
		Args:    atMost(0),
	}
	config := server.Defaults()
	flags := cmd.Flags()
	flags.StringVar(&config.Listen, "listen", config.Listen, "the router's address; port 0 picks a free one")
	flags.StringVar(&config.APIListen, "api-listen", config.APIListen, "the API's address")
	flags.StringVar(&config.InternalListen, "internal-listen", config.InternalListen, "the address at which functions call each other")
	flags.DurationVar(&config.DialTimeout, "dial-timeout", config.DialTimeout, "how long a connection to an instance may take")
	flags.DurationVar(&config.KeepAlive, "keep-alive", config.KeepAlive, "how long an unused connection to an instance stays open; 0 closes each after its request")
	flags.IntVar(&config.Retries, "retries", config.Retries, "how many more instances a request that reached none may try")
	flags.DurationVar(&config.DrainTimeout, "drain-timeout", config.DrainTimeout, "how long requests in flight get when the server stops")
	flags.IntVar(&config.MaxInstances, "max-instances", config.MaxInstances, "with this many instances in all, a function gets no more than its first, or its MinScale")
	flags.DurationVar(&config.PoolShrinkAfter, "pool-shrink-after", config.PoolShrinkAfter, "how long after a burst a pool returns to its size")
	for _, l := range config.Limits.All() {
		flags.Var(l, l.Flag, "the limit on "+l.Name)
	}
	flags.DurationVar(&config.ArchiveGrace, "archive-grace", config.ArchiveGrace, "how long an archive that nothing refers to is kept; 0 keeps it for ever")
	flags.StringVar(&config.PublicURL, "public-url", "", "the router's URL as users reach it, which commands print")
	flags.StringVar(&config.Backend, "backend", config.Backend, "where functions run: local or kubernetes")
	flags.StringSliceVar(&config.Roles, "roles", config.Roles, "the roles that this process plays; on Kubernetes they can run apart")
	flags.StringVar(&config.CacheDir, "cache-dir", "", "where builds keep what they download and compile (default: in the data directory)")
	buildFlags(flags, &config)
	securityFlags(flags, &config)
	kubernetesFlags(flags, &config.Kubernetes)

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := readVariables(cmd.LocalFlags()); err != nil {
			return err
		}
		if config.DialTimeout <= 0 || config.BuildTimeout <= 0 || config.KeepAlive < 0 || config.Retries < 0 || config.MaxInstances < 0 || config.ArchiveGrace < 0 {
			return usagef("--dial-timeout and --build-timeout must be positive, and --keep-alive, --retries, --max-instances and --archive-grace must not be negative")
		}
		config.Kubernetes.Context = a.chosenContext()
		config.DataDir = datadir.Resolve(a.dataDir)
		config.Log = a.logger(slog.LevelInfo)
		return server.Run(cmd.Context(), config, func(datadir.Contact) {})
	}
	return cmd
}

func buildFlags(flags *pflag.FlagSet, config *server.Config) {
	flags.DurationVar(&config.BuildTimeout, "build-timeout", config.BuildTimeout, "how long a build may take")
	flags.Func("build-env", "a `KEY=VALUE` that every build gets, such as a registry or a proxy (repeatable)", func(pair string) (err error) {
		config.BuildVariables, err = mergePairs(config.BuildVariables, []string{pair})
		return err
	})
}

func sandboxFlags(flags *pflag.FlagSet, config *server.Config) {
	flags.StringVar(&config.Sandbox, "sandbox", config.Sandbox, "auto uses the layers that the kernel allows, strict refuses to start without all, and off is for debugging")
	flags.StringSliceVar(&config.SandboxRead, "sandbox-read", nil, "more files and directories that every function may read")
}

func securityFlags(flags *pflag.FlagSet, config *server.Config) {
	sandboxFlags(flags, config)
	flags.StringVar(&config.TLS.Certificate, "tls-cert", "", "the router's certificate and chain, as PEM; it is read again when it changes")
	flags.StringVar(&config.TLS.Key, "tls-key", "", "its key")
	flags.StringVar(&config.APITLS.Certificate, "api-tls-cert", "", "the API's certificate and chain")
	flags.StringVar(&config.APITLS.Key, "api-tls-key", "", "its key")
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
	flags.StringSliceVar(&k.ServiceAccounts, "service-accounts", nil, "Kubernetes: those that functions may use, each as NAME or NAMESPACE/NAME")
	flags.StringSliceVar(&k.PullSecrets, "pull-secrets", nil, "Kubernetes: the pull secrets that every function's pod gets")
	flags.StringSliceVar(&k.IngressAnnotations, "ingress-annotations", k.IngressAnnotations, "Kubernetes: those that routes may set, each a name or a prefix and *")
	flags.DurationVar(&k.ShutdownDelay, "shutdown-delay", k.ShutdownDelay, "Kubernetes: how long a router takes requests after SIGTERM")
}

// readVariables sets each flag that was not given from its STOKE_ variable.
func readVariables(flags *pflag.FlagSet) error {
	var errs []error
	flags.VisitAll(func(f *pflag.Flag) {
		name := "STOKE_" + strings.ToUpper(strings.ReplaceAll(f.Name, "-", "_"))
		if value := os.Getenv(name); value != "" && !f.Changed {
			if err := f.Value.Set(value); err != nil {
				errs = append(errs, fmt.Errorf("%s=%s: %w", name, value, err))
			}
		}
	})
	return errors.Join(errs...)
}

func (a *app) logger(level slog.Level) *slog.Logger {
	if a.verbosity < 1 {
		level = slog.LevelWarn
	}
	return slog.New(slog.NewTextHandler(a.errOut, &slog.HandlerOptions{Level: level}))
}

func (a *app) versionCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "version", Short: "Print the versions of this program and of the server", Example: "  stoke version --client-only", Args: atMost(0)}
	clientOnly := cmd.Flags().Bool("client-only", false, "do not ask the server")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		fmt.Fprintln(a.out, "client:", server.Version())
		if *clientOnly {
			return nil
		}
		var info v1.ServerInfo
		err := a.connect(cmd.Context())
		if err == nil {
			info, err = a.client.Info(cmd.Context())
		}
		if err != nil {
			a.notef("no server answered")
		} else {
			fmt.Fprintln(a.out, "server:", info.Version)
		}
		return nil
	}
	return cmd
}
