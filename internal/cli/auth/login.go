// Package auth implements the commands that manage access to a server: login, logout and token.
package auth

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
	"github.com/stokefn/stoke/internal/cli/command"
	"github.com/stokefn/stoke/internal/project"
	"github.com/stokefn/stoke/internal/project/logins"
	"github.com/stokefn/stoke/internal/project/pack"
	"github.com/stokefn/stoke/internal/textfile"
)

// NewLoginCommand returns the login command.
func NewLoginCommand(a *command.App) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "login [URL|NAME]",
		Short: "Save a server's URL and token, or switch to a saved server",
		Long: "With the URL of a server's API: check a token, save the URL and the token, and use that server from now on.\n" +
			"The token comes from --token or $STOKE_TOKEN, or else from a prompt or stdin.\n" +
			"With a name: switch to that saved server. The name \"local\" means this machine's server.\n" +
			"With no argument and no --server: list the saved servers.",
		Example: "  stoke login https://fn.example.com:8889 --name prod\n  stoke login local\n  stoke fn list --server prod",
		Args:    command.MaxArgs(1),
	}
	name := cmd.Flags().String("name", "", "the name to save the server under (default: its host name)")
	caFile := cmd.Flags().String("ca-file", "", "the certificate of the authority that signed the server's certificate, if the system does not trust that authority")
	output := command.AddFormatFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		saved, err := logins.Read()
		if err != nil {
			return err
		}
		target := cmp.Or(append(args, a.Server)...)
		switch {
		case target == "":
			return printLogins(a, saved, output)
		case target == logins.LocalName:
			saved.Current = ""
		case pack.IsURL(target):
			saved.Current, err = logIn(cmd.Context(), a, saved, target, *name, *caFile, cmd.InOrStdin())
		default:
			_, err = saved.Get(target)
			saved.Current = target
		}
		if err != nil {
			return err
		}
		if err := saved.Save(); err != nil {
			return err
		}
		a.Notef("Commands now use %s.", cmp.Or(saved.Current, "this machine's server"))
		warnOfOverrides(a)
		return nil
	}
	return cmd
}

// warnOfOverrides warns about each environment variable that takes precedence over the last login.
func warnOfOverrides(a *command.App) {
	for _, variable := range []string{"STOKE_SERVER", "STOKE_KUBE_CONTEXT", "STOKE_DATA_DIR"} {
		if os.Getenv(variable) != "" {
			a.Warnf("%s is set, and overrides the saved login; unset it to use the login", variable)
		}
	}
}

// logIn checks a token against a server, and adds the server to saved. It returns the name that the server is saved under.
func logIn(ctx context.Context, a *command.App, saved logins.File, server, name, caFile string, stdin io.Reader) (string, error) {
	serverURL, err := url.Parse(server)
	if err != nil {
		return "", err
	}
	host := serverURL.Hostname()
	name = cmp.Or(name, host)
	if name == logins.LocalName || pack.IsURL(name) {
		return "", command.Usagef("--name: %q cannot name a saved server", name)
	}
	login := logins.Login{URL: strings.TrimRight(server, "/"), Token: cmp.Or(a.Token, os.Getenv("STOKE_TOKEN"))}
	if caFile != "" {
		pem, err := textfile.Read(caFile)
		if err != nil {
			return "", project.ReadError(err)
		}
		login.Authority = string(pem)
	}
	ip, _ := netip.ParseAddr(host)
	isLoopback := host == "localhost" || ip.IsLoopback()
	if serverURL.Scheme == "http" && !isLoopback {
		a.Warnf("%s has no TLS, so the token is sent unencrypted", login.URL)
	}
	if login.Token == "" {
		login.Token, err = readToken(a, stdin)
		if err != nil {
			return "", err
		}
	}

	config, err := login.ClientConfig()
	if err == nil {
		a.Client, err = client.New(config)
	}
	if err != nil {
		return "", err
	}
	ctx, cancel := context.WithTimeout(ctx, a.Timeout)
	defer cancel()
	info, err := a.Client.Info(ctx)
	if err != nil {
		return "", err
	}
	login.Namespace = cmp.Or(info.Token.Namespace, a.Namespace)
	saved.Servers[name] = login
	a.Notef("Saved %s as %s, with %s.", login.URL, name, describeToken(info.Token))
	return name, nil
}

// readToken prompts for a token if stdin is a terminal. Otherwise it reads the first line of stdin.
func readToken(a *command.App, stdin io.Reader) (string, error) {
	var line string
	if f, ok := stdin.(*os.File); ok && term.IsTerminal(int(f.Fd())) {
		fmt.Fprint(a.ErrOut, "Token: ")
		typed, _ := term.ReadPassword(int(f.Fd())) // After a failure the token is empty, which is reported below.
		fmt.Fprintln(a.ErrOut)
		line = string(typed)
	} else {
		line, _ = bufio.NewReader(stdin).ReadString('\n') // The line need not end in a newline.
	}
	line = strings.TrimSpace(string(textfile.Decode([]byte(line))))
	if line == "" {
		return "", errors.New("no token was given; create one on the server with 'stoke token create'")
	}
	return line, nil
}

// currentLogin returns the name of the server that commands use. If commands use a kube context
// or a URL, the result matches no saved server.
func currentLogin(a *command.App, saved logins.File) string {
	if a.KubeContext() != "" {
		return ""
	}
	return cmp.Or(a.NamedServer(), saved.Current, logins.LocalName)
}

func printLogins(a *command.App, saved logins.File, output *command.Format) error {
	type row struct {
		Name      string `json:"name"`
		URL       string `json:"url,omitempty"`
		Namespace string `json:"namespace,omitempty"`
		Current   bool   `json:"current"`
	}
	current := currentLogin(a, saved)
	rows := []row{{Name: logins.LocalName, Current: current == logins.LocalName}}
	for _, name := range slices.Sorted(maps.Keys(saved.Servers)) {
		login := saved.Servers[name]
		rows = append(rows, row{Name: name, URL: login.URL, Namespace: login.Namespace, Current: name == current})
	}
	return command.PrintList(a.Out, output, rows, []command.Column[row]{
		command.NewColumn("NAME", func(r row) any { return r.Name }),
		command.NewColumn("CURRENT", func(r row) any { return r.Current }),
		command.NewColumn("URL", func(r row) any { return r.URL }),
		command.NewColumn("NAMESPACE", func(r row) any { return r.Namespace }),
	})
}

// NewLogoutCommand returns the logout command.
func NewLogoutCommand(a *command.App) *cobra.Command {
	return &cobra.Command{
		Use:     "logout [NAME]",
		Short:   "Forget a saved server (default: the current server) without revoking its token",
		Example: "  stoke logout prod",
		Args:    command.MaxArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			saved, err := logins.Read()
			if err != nil {
				return err
			}
			name := cmp.Or(append(args, saved.Current)...)
			if name == "" {
				return errors.New("no saved server is in use; give the name of the server to forget")
			}
			if _, err := saved.Get(name); err != nil {
				return err
			}
			delete(saved.Servers, name)
			if saved.Current == name {
				saved.Current = ""
			}
			if err := saved.Save(); err != nil {
				return err
			}
			a.Notef("Forgot %s. Commands now use %s.", name, cmp.Or(saved.Current, "this machine's server"))
			warnOfOverrides(a)
			return nil
		},
	}
}
