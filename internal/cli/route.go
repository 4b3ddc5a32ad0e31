package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/google/uuid"
	"github.com/spf13/cobra"

	v1 "github.com/stokefn/stoke/api/v1"
)

type route = *v1.HTTPTrigger

var routeColumns = []column[route]{
	{"METHODS", false, func(t route) any { return routeMethods(t) }},
	{"HOST", false, func(t route) any { return t.Spec.Host }},
	{"URL", false, func(t route) any { return routePath(t) }},
	{"MATCH", false, func(t route) any {
		if t.Spec.Prefix != "" {
			return "prefix"
		}
		return "exact"
	}},
	{"TOKEN", true, func(t route) any { return t.Spec.RequireToken }},
	{"MODE", true, func(t route) any { return t.Spec.Mode() }},
	{"FUNCTION", false, func(t route) any { return describeTarget(&t.Spec.FunctionReference) }},
}

func routeMethods(t route) string {
	return cmp.Or(strings.Trim(strings.Join(t.Spec.Methods, ",")+","+t.Spec.Method, ","), "ANY")
}

func routePath(t route) string { return cmp.Or(t.Spec.Prefix, t.Spec.RelativeURL) }

// routeURL is where a route answers.
func routeURL(info v1.ServerInfo, t route) string {
	base, err := url.Parse(info.Router)
	if err != nil || t.Spec.Host == "" {
		return info.Router + routePath(t)
	}
	host := t.Spec.Host
	if (&url.URL{Host: host}).Port() == "" && base.Port() != "" {
		host += ":" + base.Port()
	}
	return base.Scheme + "://" + host + routePath(t)
}

func describeTarget(ref *v1.FunctionReference) string {
	if ref.Type != v1.ReferenceByWeights {
		return cmp.Or(ref.Version, strings.TrimSuffix(ref.Name+":"+ref.Alias, ":"))
	}
	var shares []string
	for _, name := range slices.Sorted(maps.Keys(ref.FunctionWeights)) {
		shares = append(shares, fmt.Sprintf("%s=%d%%", name, ref.FunctionWeights[name]))
	}
	return strings.Join(shares, ",")
}

func (a *app) routeCommands() *cobra.Command {
	return group("route", "Manage the URLs that functions answer", []string{"httptrigger", "ht"},
		a.draftable(a.createRoute()), a.updateRoute(), listByFunction(a, routeColumns), a.deleteRoute(),
		getCommand(a, "get", routeColumns), waitCommand[route](a))
}

// pathSettings are the flags that say which requests a route takes.
func pathSettings(cmd *cobra.Command) *settings[route] {
	s := newSettings[route](cmd.Flags())
	s.toggle("require-token", "take only requests with a bearer token from 'stoke token create'", func(t route) *bool { return &t.Spec.RequireToken })
	s.text("invocation-mode", "sync, async to answer before the function has run, or either to let each caller choose (default sync, or either with --require-token)",
		func(t route) *string { return &t.Spec.InvocationMode })
	exact := s.flags.String("url", "", "the path, in which {name} and {name:regexp} are variables")
	s.on("url", func(t route) error {
		t.Spec.RelativeURL, t.Spec.Prefix = *exact, ""
		return nil
	})
	s.text("prefix", "a path, and all below it", func(t route) *string { return &t.Spec.Prefix })
	s.toggle("keepprefix", "show the function the whole path, not the part after --prefix", func(t route) *bool { return &t.Spec.KeepPrefix })
	s.text("host", "take only requests for this host", func(t route) *string { return &t.Spec.Host })
	s.list("method", "", "an HTTP method, or ANY (repeatable; default GET)", func(t route, values []string) error {
		t.Spec.Methods, t.Spec.Method = splitCommas(values), ""
		if slices.ContainsFunc(t.Spec.Methods, func(method string) bool { return strings.EqualFold(method, "ANY") }) {
			t.Spec.Methods = nil
		}
		return nil
	})
	return s
}

func routeSettings(cmd *cobra.Command) *settings[route] {
	s := pathSettings(cmd)
	s.list("function", "", "the function to call: NAME, NAME:VERSION or NAME:ALIAS (repeatable, with --weight)", func(t route, names []string) error {
		t.Spec.FunctionReference = referenceTo(names[0])
		if len(names) > 1 && !s.flags.Changed("weight") {
			return errors.New("give each function a --weight")
		}
		return nil
	})
	s.list("weight", "", "each function's share of the requests, in percent (repeatable)", func(t route, weights []string) error {
		names, _ := s.flags.GetStringArray("function")
		if weights = splitCommas(weights); len(names) != len(weights) {
			return errors.New("give one for each --function")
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
	versionSettings(s)

	s.toggle("createingress", "keep a Kubernetes Ingress for the route", func(t route) *bool { return &t.Spec.CreateIngress })
	rule := s.flags.String("ingressrule", "", "the Ingress's rule, as HOST=PATH")
	s.on("ingressrule", func(t route) (err error) {
		t.Spec.IngressConfig.Host, t.Spec.IngressConfig.Path, _, err = splitPair(*rule)
		return err
	})
	s.list("ingressannotation", "", "an annotation for the Ingress, as KEY=VALUE (repeatable)", func(t route, values []string) (err error) {
		t.Spec.IngressConfig.Annotations, err = mergePairs(t.Spec.IngressConfig.Annotations, values)
		return err
	})
	s.text("ingresstls", "the Secret with the Ingress's certificate", func(t route) *string { return &t.Spec.IngressConfig.TLS })
	s.metadata()
	return s
}

func (a *app) newRoute(name string, s *settings[route], target v1.FunctionReference) (route, error) {
	t := &v1.HTTPTrigger{
		ObjectMeta: a.meta(cmp.Or(name, uuid.NewString())),
		Spec:       v1.HTTPTriggerSpec{FunctionReference: target, Methods: []string{http.MethodGet}},
	}
	if err := s.apply(t); err != nil {
		return nil, err
	}
	if routePath(t) == "" {
		return nil, usagef("give the route's path with --url or --prefix")
	}
	return t, nil
}

func (a *app) createRoute() *cobra.Command {
	cmd := &cobra.Command{
		Use: "create [NAME]", Short: "Create a route",
		Example: "  stoke route create --function hello --url '/users/{id}' --method GET\n  stoke route create shop --function shop --prefix /shop --method ANY",
	}
	nameOf, s := nameFlag(cmd, "route"), routeSettings(cmd)
	cmd.RunE = a.run(func(ctx context.Context, args []string) error {
		name, err := nameOf(args)
		if err != nil {
			return err
		} else if !s.flags.Changed("function") {
			return usagef("name the function to call with --function")
		}
		t, err := a.newRoute(name, s, v1.FunctionReference{})
		if err != nil {
			return err
		}
		return a.createAndSettle(ctx, t)
	})
	return cmd
}

func (a *app) updateRoute() *cobra.Command {
	cmd := &cobra.Command{Use: "update NAME", Short: "Change a route", Example: "  stoke route update shop --function-version 3"}
	return updateByFlags(a, cmd, routeSettings(cmd))
}

func (a *app) deleteRoute() *cobra.Command {
	var function string
	cmd := deleteCommand(a, func(ctx context.Context) ([]route, error) {
		if function == "" {
			return nil, errNoChoice
		}
		routes, err := list[route](ctx, a, a.namespace)
		return calling(function, routes), err
	}, nil)
	cmd.Flags().StringVar(&function, "function", "", "with no name, delete every route to this function")
	return cmd
}
