package api

import (
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/stokefn/stoke/client"
	"github.com/stokefn/stoke/internal/stoketest"
	"github.com/stokefn/stoke/test/harness"
)

func TestATokenIsLimitedToItsScope(t *testing.T) {
	stoke := harness.StartNode(t)
	other := stoke.NewNamespace("other")
	code := stoketest.File(t, "f.js", harness.Answering("ok"))
	stoke.Run("deploy", code, "-n", other)
	stoke.Run("secret", "create", "db", "--from-literal=PASSWORD=hunter2")
	withNewToken := func(flags ...string) func(args ...string) []string {
		_, secret := stoke.NewToken(flags...)
		return func(args ...string) []string { return append(args, "--token", secret) }
	}

	t.Run("one namespace", func(t *testing.T) {
		withToken := withNewToken("-n", stoke.Namespace)
		stoke.Run(withToken("deploy", code, "--url=/f")...)
		stoke.Run(withToken("fn", "test", "f")...)
		for _, args := range [][]string{{"fn", "list"}, {"fn", "test", "f"}, {"fn", "log", "f"}, {"secret", "list"}, {"archive", "list"}, {"deploy", code}} {
			stoketest.Contains(t, stoke.Fail(withToken(append(args, "-n", other)...)...), "is for namespace "+stoke.Namespace)
		}
		if all := stoke.Run(withToken("fn", "list", "-A")...); strings.Contains(all, other) || !strings.Contains(all, stoke.Namespace) {
			t.Errorf("it lists:\n%s", all)
		}
		stoketest.Contains(t, stoke.Fail(withToken("token", "create", "more")...), "cannot manage tokens")
		stoketest.Contains(t, stoke.Fail(withToken("route", "update", "f", "--createingress", "--ingressannotation=a=b")...), "annotations")
	})

	t.Run("read-only", func(t *testing.T) {
		withToken := withNewToken("--read-only")
		stoketest.Contains(t, stoke.Run(withToken("fn", "list", "-A")...), other)
		for _, args := range [][]string{{"fn", "delete", "f"}, {"fn", "test", "f"}, {"deploy", code, "--name=g"}, {"secret", "get", "db", "--key=PASSWORD"}} {
			stdout, stderr, ok := stoke.Try(withToken(args...)...)
			stoketest.Contains(t, stdout+stderr, "read-only")
			if ok {
				t.Errorf("%v succeeded", args)
			}
		}
		stoketest.Contains(t, stoke.Run(withToken("secret", "get", "db", "-o", "json")...), `"PASSWORD": ""`)
		stoketest.Contains(t, stoke.Fail(withToken("token", "list")...), "cannot manage tokens")
	})

	t.Run("expiring", func(t *testing.T) {
		stoketest.Contains(t, stoke.Fail(withNewToken("--expires=1d")("token", "create", "lasting")...), "cannot manage tokens")
		withToken := withNewToken("--expires=2s")
		stoketest.Eventually(t, "the token has expired", func() bool {
			_, stderr, _ := stoke.Try(withToken("fn", "list")...)
			return strings.Contains(stderr, "the token expired at")
		})
	})

	t.Run("revoked, with its watches", func(t *testing.T) {
		name, secret := stoke.NewToken()
		if list := stoke.Run("token", "list", "-o", "json"); !strings.Contains(list, name) || strings.Contains(list, secret) || strings.Contains(list, "sha256") {
			t.Errorf("the list is %s", list)
		}
		c, err := client.New(client.Config{Server: stoke.API, Token: secret})
		stoketest.Must(t, err)
		revoke := sync.OnceFunc(func() { stoke.Run("token", "revoke", name) })
		for _, err := range c.Functions(stoke.Namespace).Watch(t.Context(), client.ListOptions{}) {
			revoke()
			if err != nil {
				stoketest.Contains(t, err.Error(), "ended the watch")
			}
		}
		stoketest.Contains(t, stoke.Fail("fn", "list", "--token", secret), "missing or wrong")
	})
}

func TestARouteCanRequireAToken(t *testing.T) {
	stoke := harness.StartNode(t)
	stoke.Run("deploy", stoketest.File(t, "f.js", harness.Echo), "--url=/f", "--require-token")
	// Each request uses a new connection, so that every router gets some of the requests.
	call := func(secret string, status int) (last stoketest.Response) {
		t.Helper()
		for range 6 {
			last = stoke.Get("/f", "Authorization: Bearer "+secret, "X-Stoke-Token: forged", "Connection: close").Expect(t, status, "")
		}
		return last
	}
	if refused := stoke.Get("/f").Expect(t, http.StatusUnauthorized, `"reason":"unauthorized"`); refused.Header.Get("WWW-Authenticate") != "Bearer" {
		t.Error("no WWW-Authenticate")
	}
	call("wrong", http.StatusUnauthorized)
	_, foreign := stoke.NewToken("--call-only", "-n", "elsewhere")
	call(foreign, http.StatusForbidden)
	_, reading := stoke.NewToken("--read-only")
	call(reading, http.StatusForbidden)

	name, secret := stoke.NewToken("--call-only", "-n", stoke.Namespace)
	if m := harness.ParseEcho(t, call(secret, http.StatusOK)); m.Header("authorization") != "" || m.Header("x-stoke-token") != name {
		t.Errorf("the function saw %v", m.Headers)
	}
	stoketest.Contains(t, stoke.Fail("fn", "list", "--token", secret), "only for calling routes")
	stoke.Run("token", "revoke", name)
	call(secret, http.StatusUnauthorized)

	stoke.Run("route", "update", "f", "--require-token=false")
	stoketest.Contains(t, harness.ParseEcho(t, call("its own", http.StatusOK)).Header("authorization"), "its own")
}
