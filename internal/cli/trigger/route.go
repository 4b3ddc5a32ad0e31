package trigger

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/google/uuid"
	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/meta"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/cli/command"
	"github.com/stokefn/stoke/internal/project/remote"
	"github.com/stokefn/stoke/internal/resource/kind"
)

type route = *v1.HTTPTrigger

var routeColumns = []command.Column[route]{
	command.NewColumn("METHODS", func(t route) any { return RouteMethods(t) }),
	command.NewColumn("HOST", func(t route) any { return t.Spec.Host }),
	command.NewColumn("URL", func(t route) any { return routePath(t) }),
	command.NewColumn("MATCH", func(t route) any {
		if t.Spec.Prefix != "" {
			return "prefix"
		}
		return "exact"
	}),
	command.NewWideColumn("TOKEN", func(t route) any { return t.Spec.RequireToken }),
	command.NewWideColumn("MODE", func(t route) any { return t.Spec.Mode() }),
	command.NewWideColumn("RATE_LIMIT", func(t route) any { return string(t.Spec.RateLimit) }),
	command.NewWideColumn("CERTIFICATE", func(t route) any { return describeCertificate(t) }),
	command.NewColumn("FUNCTION", func(t route) any { return command.DescribeTarget(&t.Spec.FunctionReference) }),
}

// RouteMethods returns a route's HTTP methods, separated by commas, or "ANY" if the route accepts every method.
func RouteMethods(t route) string {
	return cmp.Or(strings.Trim(strings.Join(t.Spec.Methods, ",")+","+t.Spec.Method, ","), "ANY")
}

// describeCertificate returns what a route's status says about its host's certificate, or "" if the route needs none.
func describeCertificate(t route) string {
	if found := meta.FindStatusCondition(t.Status.Conditions, v1.ConditionCertificate); found != nil {
		return found.Message
	}
	return ""
}

func routePath(t route) string { return cmp.Or(t.Spec.Prefix, t.Spec.RelativeURL) }

// NewRouteCommand returns the route group.
func NewRouteCommand(a *command.App) *cobra.Command {
	return command.NewGroup("route", "Manage routes, which send HTTP requests to functions", []string{"httptrigger", "ht"},
		a.WithDraftFlags(newRouteCreateCommand(a)),
		newRouteUpdateCommand(a),
		command.NewListByFunction(a, routeColumns),
		newRouteDeleteCommand(a),
		command.NewGet(a, "get", routeColumns),
		command.NewWait[route](a))
}

// AddPathSettings adds the flags that decide which requests a route accepts.
func AddPathSettings(cmd *cobra.Command) *command.Settings[route] {
	s := command.NewSettings[route](cmd.Flags())
	s.Bool("require-token", "accept only requests with a bearer token from 'stoke token create'", func(t route) *bool { return &t.Spec.RequireToken })
	s.String("invocation-mode", "sync waits for the function, async responds before it runs, and either lets each caller choose (default sync, or either with --require-token)",
		func(t route) *string { return &t.Spec.InvocationMode })
	s.String("rate-limit", "how many requests each token, or else each client address, may send, such as 10/m; the units are s, m and h, and \"\" removes the limit",
		func(t route) *string { return (*string)(&t.Spec.RateLimit) })
	exact := s.Flags.String("url", "", "the exact path, in which {name} and {name:regexp} are variables")
	s.On("url", func(t route) error {
		t.Spec.RelativeURL = *exact
		t.Spec.Prefix = ""
		return nil
	})
	s.String("prefix", "a path prefix, which matches that path and every path below it", func(t route) *string { return &t.Spec.Prefix })
	s.Bool("keepprefix", "pass the whole path to the function, not only the part after --prefix", func(t route) *bool { return &t.Spec.KeepPrefix })
	s.String("host", "accept only requests for this host", func(t route) *string { return &t.Spec.Host })
	s.List("method", "", "an HTTP method, or ANY (repeatable; default GET)", func(t route, values []string) error {
		t.Spec.Methods = command.SplitCommas(values)
		t.Spec.Method = ""
		if slices.ContainsFunc(t.Spec.Methods, func(method string) bool { return strings.EqualFold(method, "ANY") }) {
			t.Spec.Methods = nil
		}
		return nil
	})
	return s
}

func addRouteSettings(cmd *cobra.Command) *command.Settings[route] {
	s := AddPathSettings(cmd)
	s.List("function", "", "the function to call: NAME, NAME:VERSION or NAME:ALIAS (repeatable, with --weight)", func(t route, names []string) error {
		t.Spec.FunctionReference = *kind.ParseCallee(names[0]).Reference()
		if len(names) > 1 && !s.Flags.Changed("weight") {
			return errors.New("give each function a --weight")
		}
		return nil
	})
	s.List("weight", "", "each function's share of the requests, in percent (repeatable)", func(t route, weights []string) error {
		names, _ := s.Flags.GetStringArray("function")
		weights = command.SplitCommas(weights)
		if len(names) != len(weights) {
			return errors.New("give one weight for each --function")
		}
		t.Spec.FunctionReference = v1.FunctionReference{FunctionWeights: map[string]int{}}
		for i, name := range names {
			weight, err := strconv.Atoi(weights[i])
			if err != nil {
				return fmt.Errorf("%q is not a number", weights[i])
			}
			t.Spec.FunctionReference.FunctionWeights[name] += weight
		}
		return nil
	})
	addVersionSettings(s)

	s.Bool("createingress", "create a Kubernetes Ingress for the route", func(t route) *bool { return &t.Spec.CreateIngress })
	rule := s.Flags.String("ingressrule", "", "the Ingress's rule, as HOST=PATH")
	s.On("ingressrule", func(t route) error {
		pair, err := command.ParsePair(*rule)
		t.Spec.IngressConfig.Host = pair.Key
		t.Spec.IngressConfig.Path = pair.Value
		return err
	})
	s.List("ingressannotation", "", "an annotation for the Ingress, as KEY=VALUE (repeatable)", func(t route, values []string) (err error) {
		t.Spec.IngressConfig.Annotations, err = command.MergePairs(t.Spec.IngressConfig.Annotations, values)
		return err
	})
	s.String("ingresstls", "the Secret with the Ingress's certificate", func(t route) *string { return &t.Spec.IngressConfig.TLS })
	s.AddMetadataFlags()
	return s
}

// NewRoute returns a route to target with settings applied. The method defaults to GET, and an empty name to a UUID.
func NewRoute(a *command.App, name string, s *command.Settings[route], target v1.FunctionReference) (*v1.HTTPTrigger, error) {
	t := &v1.HTTPTrigger{
		ObjectMeta: a.Session().Meta(cmp.Or(name, uuid.NewString())),
		Spec:       v1.HTTPTriggerSpec{FunctionReference: target, Methods: []string{http.MethodGet}},
	}
	if err := s.Apply(t); err != nil {
		return nil, err
	}
	if routePath(t) == "" {
		return nil, command.Usagef("give the route's path with --url or --prefix")
	}
	return t, nil
}

func newRouteCreateCommand(a *command.App) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "create [NAME]",
		Short:   "Create a route",
		Example: "  stoke route create --function hello --url '/users/{id}' --method GET\n  stoke route create shop --function shop --prefix /shop --method ANY",
	}
	nameOf := command.AddNameFlag(cmd, "route")
	settings := addRouteSettings(cmd)
	cmd.RunE = a.RunConnected(func(ctx context.Context, args []string) error {
		name, err := nameOf(args)
		if err != nil {
			return err
		}
		if !settings.Flags.Changed("function") {
			return command.Usagef("name the function to call with --function")
		}
		t, err := NewRoute(a, name, settings, v1.FunctionReference{})
		if err != nil {
			return err
		}
		return a.CreateAndAwait(ctx, t)
	})
	return cmd
}

func newRouteUpdateCommand(a *command.App) *cobra.Command {
	cmd := &cobra.Command{Use: "update NAME", Short: "Change a route", Example: "  stoke route update shop --function-version 3"}
	return command.RunUpdate(a, cmd, addRouteSettings(cmd))
}

func newRouteDeleteCommand(a *command.App) *cobra.Command {
	var function string
	cmd := command.NewDelete(a, func(ctx context.Context) ([]route, error) {
		if function == "" {
			return nil, command.ErrNoSelection
		}
		routes, err := remote.List[route](ctx, a.Session(), a.Namespace)
		return command.FilterByFunction(function, routes), err
	})
	cmd.Flags().StringVar(&function, "function", "", "if no name is given, delete every route to this function")
	return cmd
}
