package cli

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	v1 "github.com/stokefn/stoke/api/v1"
)

var tokenColumns = []column[v1.Token]{
	{"NAME", false, func(t v1.Token) any { return t.Name }},
	{"NAMESPACE", false, func(t v1.Token) any { return cmp.Or(t.Namespace, "(all)") }},
	{"ACCESS", false, func(t v1.Token) any { return t.Access }},
	{"EXPIRES", false, func(t v1.Token) any { return expiry(t) }},
	{"AGE", false, func(t v1.Token) any { return age(t.Created) }},
}

func expiry(t v1.Token) string {
	if t.Expires.IsZero() {
		return "never"
	} else if t.Expires.Before(time.Now()) {
		return "expired"
	}
	return t.Expires.Local().Format(time.RFC3339)
}

func describeToken(t v1.Token) string {
	scope := "every namespace"
	if t.Namespace != "" {
		scope = "namespace " + t.Namespace
	}
	return fmt.Sprintf("token %s (%s access to %s; expires %s)", t.Name, t.Access, scope, expiry(t))
}

func (a *app) tokenCommands() *cobra.Command {
	list := &cobra.Command{Use: "list", Aliases: []string{"ls"}, Short: "List tokens, without their secrets", Example: "  stoke token list", Args: atMost(0)}
	output := formatFlag(list)
	list.RunE = a.run(func(ctx context.Context, _ []string) error {
		tokens, err := a.client.Tokens(ctx)
		if err != nil {
			return err
		}
		return printList(a.out, output, tokens, tokenColumns)
	})

	revoke := &cobra.Command{Use: "revoke NAME", Aliases: []string{"delete"}, Short: "End a token", Example: "  stoke token revoke ci"}
	a.runOnToken(revoke, func(ctx context.Context, name string) error {
		err := a.client.RevokeToken(ctx, name)
		if apierrors.IsNotFound(err) {
			return fmt.Errorf("token %s does not exist; see 'stoke token list'", name)
		} else if err == nil {
			a.notef("token %s revoked", name)
		}
		return err
	})
	return group("token", "Manage the tokens for the API, and for routes that require one", nil, a.createToken(), list, revoke)
}

func (a *app) runOnToken(cmd *cobra.Command, do func(ctx context.Context, name string) error) *cobra.Command {
	nameOf := nameFlag(cmd, "token")
	cmd.RunE = a.run(func(ctx context.Context, args []string) error {
		name, err := nameOf(args)
		if err != nil || name == "" {
			return cmp.Or(err, errNoName("token"))
		}
		return do(ctx, name)
	})
	return cmd
}

func (a *app) createToken() *cobra.Command {
	cmd := &cobra.Command{
		Use: "create NAME", Short: "Make a token, and print it this once",
		Long:    "Make a token, and print it this once. With -n it reaches only that namespace.",
		Example: "  stoke token create ci -n shop --expires 90d\n  stoke token create dashboard --read-only",
	}
	readOnly := cmd.Flags().Bool("read-only", false, "let it change nothing, call no function and see no Secret's values")
	callOnly := cmd.Flags().Bool("call-only", false, "let it only call routes that require a token")
	lifetime := cmd.Flags().String("expires", "", "how long it lasts, a `duration` such as 12h or 90d (default for ever)")
	return a.runOnToken(cmd, func(ctx context.Context, name string) error {
		t := v1.Token{Name: name}
		if cmd.Flags().Changed("namespace") {
			t.Namespace = a.namespace
		}
		switch {
		case *readOnly && *callOnly:
			return usagef("give --read-only or --call-only, not both")
		case *readOnly:
			t.Access = v1.AccessRead
		case *callOnly:
			t.Access = v1.AccessCall
		}
		if cmd.Flags().Changed("expires") {
			d, err := parseDuration(*lifetime)
			if err != nil || d <= 0 {
				return usagef("--expires: want a duration such as 12h or 90d, not %q", *lifetime)
			}
			t.Expires = time.Now().Add(d).UTC()
		}
		t, err := a.client.CreateToken(ctx, t)
		if apierrors.IsAlreadyExists(err) {
			return fmt.Errorf("token %s already exists; revoke it, or choose another name", name)
		} else if err != nil {
			return err
		}
		a.notef("created %s", describeToken(t))
		_, err = fmt.Fprintln(a.out, t.Secret)
		return err
	})
}
