package cli

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/netip"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/stokefn/stoke/client"
)

func (a *app) loginCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "login [URL|NAME]", Short: "Save a server and make it the one that commands reach",
		Long: "With the URL of a server's API, check a token, save both and make that server the one\n" +
			"that commands reach. The token is asked for, or read from stdin, unless --token gives it.\n" +
			"With a name, switch to a saved server; \"local\" is this machine's. With neither, list them.",
		Example: "  stoke login https://fn.example.com:8889 --name prod\n  stoke login local\n  stoke fn list --server prod",
		Args:    atMost(1),
	}
	name := cmd.Flags().String("name", "", "what to save the server as (default its host)")
	authority := cmd.Flags().String("ca-file", "", "the certificate of the authority that signed the server's, if the system does not trust it")
	output := formatFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		saved, err := readLogins()
		switch target := cmp.Or(append(args, a.server)...); {
		case err != nil:
		case target == "":
			return a.listLogins(saved, output)
		case target == localName:
			saved.Current = ""
		case isURL(target):
			saved.Current, err = a.logIn(cmd.Context(), saved, target, *name, *authority, cmd.InOrStdin())
		default:
			_, err = saved.named(target)
			saved.Current = target
		}
		if err != nil {
			return err
		}
		if err := saved.save(); err != nil {
			return err
		}
		a.notef("Commands now reach %s.", cmp.Or(saved.Current, "this machine's server"))
		for _, variable := range []string{"STOKE_SERVER", "STOKE_KUBE_CONTEXT", "STOKE_DATA_DIR"} {
			if os.Getenv(variable) != "" {
				a.warnf("%s is set, and wins over a login", variable)
			}
		}
		return nil
	}
	return cmd
}

// logIn adds a server that takes a token to those saved, and returns its name.
func (a *app) logIn(ctx context.Context, saved logins, server, name, authority string, stdin io.Reader) (string, error) {
	u, err := url.Parse(server)
	if err != nil {
		return "", err
	}
	if name = cmp.Or(name, u.Hostname()); name == localName || isURL(name) {
		return "", usagef("--name: %q cannot name a saved server", name)
	}
	l := login{URL: strings.TrimRight(server, "/"), Token: cmp.Or(a.token, os.Getenv("STOKE_TOKEN"))}
	if authority != "" {
		pem, err := os.ReadFile(authority)
		if err != nil {
			return "", pathError(err)
		}
		l.Authority = strings.TrimPrefix(string(pem), "\ufeff")
	}
	if ip, _ := netip.ParseAddr(u.Hostname()); u.Scheme == "http" && u.Hostname() != "localhost" && !ip.IsLoopback() {
		a.warnf("%s has no TLS, so the token travels in the clear", l.URL)
	}
	if l.Token == "" {
		if l.Token, err = a.askToken(stdin); err != nil {
			return "", err
		}
	}

	config, err := l.config()
	if err == nil {
		a.client, err = client.New(config)
	}
	if err != nil {
		return "", err
	}
	ctx, cancel := context.WithTimeout(ctx, a.timeout)
	defer cancel()
	info, err := a.client.Info(ctx)
	if err != nil {
		return "", err
	}
	l.Namespace = cmp.Or(info.Token.Namespace, a.namespace)
	saved.Servers[name] = l
	a.notef("Saved %s as %s, with %s.", l.URL, name, describeToken(info.Token))
	return name, nil
}

func (a *app) askToken(stdin io.Reader) (string, error) {
	var line string
	if f, ok := stdin.(*os.File); ok && term.IsTerminal(int(f.Fd())) {
		fmt.Fprint(a.errOut, "Token: ")
		typed, _ := term.ReadPassword(int(f.Fd())) // a failure leaves it empty
		fmt.Fprintln(a.errOut)
		line = string(typed)
	} else {
		line, _ = bufio.NewReader(stdin).ReadString('\n') // it need not end in a newline
	}
	if line = strings.TrimSpace(strings.TrimPrefix(line, "\ufeff")); line == "" {
		return "", errors.New("no token was given; make one on the server with 'stoke token create'")
	}
	return line, nil
}

func (a *app) listLogins(saved logins, output *format) error {
	type row struct {
		Name      string `json:"name"`
		URL       string `json:"url,omitempty"`
		Namespace string `json:"namespace,omitempty"`
		Current   bool   `json:"current"`
	}
	rows := []row{{Name: localName, Current: saved.Current == ""}}
	for _, name := range slices.Sorted(maps.Keys(saved.Servers)) {
		rows = append(rows, row{name, saved.Servers[name].URL, saved.Servers[name].Namespace, name == saved.Current})
	}
	return printList(a.out, output, rows, []column[row]{
		{"NAME", false, func(r row) any { return r.Name }},
		{"CURRENT", false, func(r row) any { return r.Current }},
		{"URL", false, func(r row) any { return r.URL }},
		{"NAMESPACE", false, func(r row) any { return r.Namespace }},
	})
}

func (a *app) logoutCommand() *cobra.Command {
	return &cobra.Command{
		Use: "logout [NAME]", Short: "Forget a saved server, by default the current one; its token stays valid", Example: "  stoke logout prod", Args: atMost(1),
		RunE: func(_ *cobra.Command, args []string) error {
			saved, err := readLogins()
			if err != nil {
				return err
			}
			name := cmp.Or(append(args, saved.Current)...)
			if name == "" {
				return errors.New("no saved server is current; name one")
			} else if _, err := saved.named(name); err != nil {
				return err
			}
			if delete(saved.Servers, name); saved.Current == name {
				saved.Current = ""
			}
			if err := saved.save(); err != nil {
				return err
			}
			a.notef("Forgot %s. Commands reach %s.", name, cmp.Or(saved.Current, "this machine's server"))
			return nil
		},
	}
}
