package test

import (
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/stokefn/stoke/client"
	"github.com/stokefn/stoke/internal/stoketest"
)

func TestATokenDoesOnlyWhatItWasMadeFor(t *testing.T) {
	s := startNode(t)
	other, code := s.NewNamespace("other"), stoketest.File(t, "f.js", answering("ok"))
	s.Run("deploy", code, "-n", other)
	s.Run("secret", "create", "db", "--from-literal=PASSWORD=hunter2")
	with := func(flags ...string) func(args ...string) []string {
		_, secret := s.NewToken(flags...)
		return func(args ...string) []string { return append(args, "--token", secret) }
	}

	t.Run("one namespace", func(t *testing.T) {
		as := with("-n", s.Namespace)
		s.Run(as("deploy", code, "--url=/f")...)
		s.Run(as("fn", "test", "f")...)
		for _, args := range [][]string{{"fn", "list"}, {"fn", "test", "f"}, {"fn", "log", "f"}, {"secret", "list"}, {"archive", "list"}, {"deploy", code}} {
			stoketest.Contains(t, s.Fail(as(append(args, "-n", other)...)...), "is for namespace "+s.Namespace)
		}
		if all := s.Run(as("fn", "list", "-A")...); strings.Contains(all, other) || !strings.Contains(all, s.Namespace) {
			t.Errorf("it lists:\n%s", all)
		}
		stoketest.Contains(t, s.Fail(as("token", "create", "more")...), "cannot manage tokens")
		stoketest.Contains(t, s.Fail(as("route", "update", "f", "--createingress", "--ingressannotation=a=b")...), "annotations")
	})

	t.Run("read-only", func(t *testing.T) {
		as := with("--read-only")
		stoketest.Contains(t, s.Run(as("fn", "list", "-A")...), other)
		for _, args := range [][]string{{"fn", "delete", "f"}, {"fn", "test", "f"}, {"deploy", code, "--name=g"}, {"secret", "get", "db", "--key=PASSWORD"}} {
			stdout, stderr, ok := s.Try(as(args...)...)
			if stoketest.Contains(t, stdout+stderr, "read-only"); ok {
				t.Errorf("%v succeeded", args)
			}
		}
		stoketest.Contains(t, s.Run(as("secret", "get", "db", "-o", "json")...), `"PASSWORD": ""`)
		stoketest.Contains(t, s.Fail(as("token", "list")...), "cannot manage tokens")
	})

	t.Run("expiring", func(t *testing.T) {
		stoketest.Contains(t, s.Fail(with("--expires=1d")("token", "create", "lasting")...), "cannot manage tokens")
		as := with("--expires=2s")
		stoketest.Eventually(t, "the token has expired", func() bool {
			_, stderr, _ := s.Try(as("fn", "list")...)
			return strings.Contains(stderr, "the token expired at")
		})
	})

	t.Run("revoked, with its watches", func(t *testing.T) {
		name, secret := s.NewToken()
		if list := s.Run("token", "list", "-o", "json"); !strings.Contains(list, name) || strings.Contains(list, secret) || strings.Contains(list, "sha256") {
			t.Errorf("the list is %s", list)
		}
		c, err := client.New(client.Config{Server: s.API, Token: secret})
		stoketest.Must(t, err)
		revoke := sync.OnceFunc(func() { s.Run("token", "revoke", name) })
		for _, err := range c.Functions(s.Namespace).Watch(t.Context(), client.ListOptions{}) {
			if revoke(); err != nil {
				stoketest.Contains(t, err.Error(), "ended the watch")
			}
		}
		stoketest.Contains(t, s.Fail("fn", "list", "--token", secret), "missing or wrong")
	})
}

func TestARouteCanRequireAToken(t *testing.T) {
	s := startNode(t)
	s.Run("deploy", stoketest.File(t, "f.js", mirror), "--url=/f", "--require-token")
	// Each call is on a new connection, so that every router is asked.
	call := func(secret string, status int) (last stoketest.Response) {
		t.Helper()
		for range 6 {
			last = s.Get("/f", "Authorization: Bearer "+secret, "X-Stoke-Token: forged", "Connection: close").Expect(t, status, "")
		}
		return last
	}
	if refused := s.Get("/f").Expect(t, http.StatusUnauthorized, `"reason":"unauthorized"`); refused.Header.Get("WWW-Authenticate") != "Bearer" {
		t.Error("no WWW-Authenticate")
	}
	call("wrong", http.StatusUnauthorized)
	_, foreign := s.NewToken("--call-only", "-n", "elsewhere")
	call(foreign, http.StatusForbidden)
	_, reading := s.NewToken("--read-only")
	call(reading, http.StatusForbidden)

	name, secret := s.NewToken("--call-only", "-n", s.Namespace)
	if m := reflected(t, call(secret, http.StatusOK)); m.header("authorization") != "" || m.header("x-stoke-token") != name {
		t.Errorf("the function saw %v", m.Headers)
	}
	stoketest.Contains(t, s.Fail("fn", "list", "--token", secret), "only for calling routes")
	s.Run("token", "revoke", name)
	call(secret, http.StatusUnauthorized)

	s.Run("route", "update", "f", "--require-token=false")
	stoketest.Contains(t, reflected(t, call("its own", http.StatusOK)).header("authorization"), "its own")
}
