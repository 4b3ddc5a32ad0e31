package serving

import (
	"fmt"
	"net/http"
	"net/netip"
	"testing"

	"github.com/stokefn/stoke/internal/stoketest"
	"github.com/stokefn/stoke/test/harness"
)

func TestRoutesMatchByPrecedence(t *testing.T) {
	stoke := harness.StartAlone(t)
	stoke.Run("pkg", "create", "mirror", "--code", stoketest.File(t, "mirror.js", harness.Echo))
	stoke.Get("/").Expect(t, http.StatusOK, "")
	for _, name := range []string{"a", "b"} {
		stoke.Run("fn", "create", name, "--pkg=mirror")
	}
	stoke.Apply(harness.RouteYAML("template", "a", `relativeurl: "/users/{id}", methods: [GET]`) +
		harness.RouteYAML("literal", "b", `relativeurl: /users/me, method: get`) +
		harness.RouteYAML("digits", "b", `relativeurl: "/n/{n:[0-9]{2}}"`) +
		harness.RouteYAML("rest", "b", `relativeurl: "/files/{path:.*}/raw"`) +
		harness.RouteYAML("short", "a", `prefix: /api`) +
		harness.RouteYAML("long", "b", `prefix: /api/v2`) +
		harness.RouteYAML("below", "a", `prefix: /dir/`) +
		harness.RouteYAML("kept", "a", `prefix: /kept, keepPrefix: true`) +
		harness.RouteYAML("hosted", "b", `prefix: /api, host: Shop.Example`) +
		harness.RouteYAML("root", "b", `relativeurl: /`))

	for _, c := range []struct{ host, path, function, sees, params string }{
		{"", "/", "b", "/", ""},
		{"", "/users/7?x=%20&x=2", "a", "/?x=%20&x=2", "id:7"},
		{"", "/users/me", "b", "/", ""},
		{"", "/users/a%2Fb%20%C3%A9", "a", "/", "id:a/b é"},
		{"", "/users/a%0D%0AX-Evil:%201", "a", "/", "id:a%0D%0AX-Evil: 1"},
		{"", "/n/42", "b", "/", "n:42"},
		{"", "/files/x/y/raw", "b", "/", "path:x/y"},
		{"", "/api", "a", "/", ""},
		{"", "/api/v2x/a%2Fb//c", "a", "/v2x/a%2Fb//c", ""},
		{"", "/api/v2/x", "b", "/x", ""},
		{"", "/dir/", "a", "/", ""},
		{"", "/kept/x", "a", "/kept/x", ""},
		{"shop.example:8888", "/api/v2/x", "b", "/v2/x", ""},
		{"shop.example", "/users/7", "a", "/", "id:7"},
	} {
		echoed := harness.ParseEcho(t, stoke.Get(c.path, "Host: "+c.host))
		got := []string{echoed.Header("x-fission-function-name"), echoed.URL, fmt.Sprint(echoed.Params), echoed.Header("x-fission-full-url")}
		if want := []string{c.function, c.sees, "map[" + c.params + "]", c.path}; fmt.Sprintf("%q", got) != fmt.Sprintf("%q", want) {
			t.Errorf("%s%s gave %q, want %q", c.host, c.path, got, want)
		}
	}
	for _, path := range []string{"/users/7/", "/n/421", "/apix", "/dir", "/fission-function/a", "/fission-function/" + stoke.Namespace + "/a"} {
		stoke.Get(path).Expect(t, http.StatusNotFound, "route_not_found")
	}
	if allow := stoke.Post("/users/7", "").Expect(t, http.StatusMethodNotAllowed, "method_not_allowed").Header.Get("Allow"); allow != "GET, HEAD" {
		t.Errorf("Allow is %q", allow)
	}
	stoke.Do(stoke.Request(http.MethodHead, "/users/7", nil)).Expect(t, http.StatusOK, "")

	t.Run("platform headers from a client are dropped", func(t *testing.T) {
		answer := stoke.Get("/users/7", "X-Fission-Params-Id: 8", "X_Fission_Params_Admin: 1", "X-Fission-Function-Name: z", "X-Fission-Request-ID: mine",
			"X-Stoke-Prefix: /evil", "X-Many: 1", "X-Many: 2", "X-Forwarded-For: 192.0.2.1", "X-Forwarded-Proto: https", "X-Real-Ip: 192.0.2.1", "X_Forwarded_User: root", "Connection: X-Hop", "X-Hop: 1")
		echoed := harness.ParseEcho(t, answer)
		for name, want := range map[string]string{
			"x-fission-params-id": "7", "x_fission_params_admin": "", "x-fission-function-name": "a", "x-stoke-prefix": "", "x-hop": "",
			"x-fission-request-id": answer.Header.Get("X-Fission-Request-ID"), "x-fission-function-namespace": stoke.Namespace,
			"x-forwarded-proto": "http", "x-real-ip": "", "x_forwarded_user": "", "x-many": "1|2", "accept-encoding": "",
		} {
			if got := echoed.Header(name); got != want || got == "mine" {
				t.Errorf("%s is %q, want %q", name, got, want)
			}
		}
		if client, err := netip.ParseAddr(echoed.Header("x-forwarded-for")); err != nil || client.String() == "192.0.2.1" {
			t.Errorf("the client's address is %q", echoed.Header("x-forwarded-for"))
		}
	})

	t.Run("routes change without pausing a request", func(t *testing.T) {
		stop := stoke.SteadyLoad(t, "/api/x")
		for _, function := range []string{"b", "a", "b"} {
			stoke.Run("route", "update", "short", "--function", function)
			if got := harness.ParseEcho(t, stoke.Get("/api/x")).Header("x-fission-function-name"); got != function {
				t.Errorf("%s answered, want %s", got, function)
			}
		}
		stoke.Run("route", "delete", "below")
		stoke.Get("/dir/").Expect(t, http.StatusNotFound, "")
		stop()
	})

	t.Run("two routes swap their paths", func(t *testing.T) {
		for _, paths := range [][2]string{{"/x", "/y"}, {"/y", "/x"}, {"/x", "/y"}} {
			stoke.Apply(harness.RouteYAML("one", "a", "prefix: "+paths[0]) + harness.RouteYAML("two", "b", "prefix: "+paths[1]))
			if got := harness.ParseEcho(t, stoke.Get(paths[0])).Header("x-fission-function-name"); got != "a" {
				t.Errorf("%s answered at %s", got, paths[0])
			}
		}
	})

	t.Run("weights share requests", func(t *testing.T) {
		for weight, want := range map[int]int{50: 2, 0: 1} {
			path := fmt.Sprint("/split", weight)
			stoke.Run("route", "create", "--url", path, "--function=a", "--function=b", fmt.Sprintf("--weight=%d,%d", weight, 100-weight))
			seen := map[string]bool{}
			for range 60 {
				seen[harness.ParseEcho(t, stoke.Get(path)).Header("x-fission-function-name")] = true
			}
			if len(seen) != want || !seen["b"] {
				t.Errorf("with a at %d%%, %v answered", weight, seen)
			}
		}
	})
}

func TestCORS(t *testing.T) {
	stoke := harness.StartNode(t)
	stoke.Create("f.js", `module.exports = async () => ({ headers: { Vary: 'Cookie' }, body: 'ok' });`)
	stoke.Apply(harness.RouteYAML("cors", "f", harness.HostField(stoke)+`relativeurl: /cors, methods: [PUT], corsConfig: {allowOrigins: ["https://a.example"], `+
		`allowHeaders: [X-Key], exposeHeaders: [X-Total], allowCredentials: true, maxAge: 10m}`))
	preflight := func(origin, method string) stoketest.Response {
		return stoke.Do(stoke.Request(http.MethodOptions, "/cors", nil, "Origin: "+origin, "Access-Control-Request-Method: "+method))
	}
	stoketest.Contains(t, fmt.Sprint(preflight("https://a.example", "PUT").Expect(t, http.StatusNoContent, "").Header),
		"Allow-Origin:[https://a.example]", "Allow-Methods:[PUT]", "Allow-Headers:[X-Key]", "Allow-Credentials:[true]", "Max-Age:[600]")
	preflight("https://b.example", "PUT").Expect(t, http.StatusForbidden, "")
	preflight("https://a.example", "DELETE").Expect(t, http.StatusForbidden, "")

	allowed := stoke.Do(stoke.Request(http.MethodPut, "/cors", nil, "Origin: https://a.example")).Expect(t, http.StatusOK, "ok")
	stoketest.Contains(t, fmt.Sprint(allowed.Header), "Allow-Origin:[https://a.example]", "Expose-Headers:[X-Total]", "Vary:[Origin Cookie]")
	for _, other := range []stoketest.Response{stoke.Do(stoke.Request(http.MethodPut, "/cors", nil, "Origin: https://b.example")), stoke.Get("/f", "Origin: https://a.example")} {
		if origin := other.Expect(t, http.StatusOK, "ok").Header.Get("Access-Control-Allow-Origin"); origin != "" {
			t.Errorf("%s was allowed", origin)
		}
	}
}

func TestNamespacesIsolateFunctionsAndRoutes(t *testing.T) {
	stoke := harness.StartAlone(t)
	zebra := stoke.NewNamespace("zebra")
	ant := stoke.NewNamespace("ant")
	for _, namespace := range []string{zebra, ant} {
		url := stoke.Run("deploy", "-n", namespace, stoketest.File(t, "f.js", harness.Answering(namespace)))
		stoketest.Contains(t, url, "/"+namespace+"/f")
		stoke.Get("/"+namespace+"/f").Expect(t, http.StatusOK, namespace)
	}
	stoke.Get("/f").Expect(t, http.StatusNotFound, "")
	stoketest.Contains(t, stoke.Fail("fn", "test", "f"), "does not exist in namespace "+stoke.Namespace)

	t.Run("a route cannot take another namespace's requests", func(t *testing.T) {
		stoke.Run("route", "create", "-n", zebra, "shop", "--function=f", "--prefix=/shop")
		for name, flags := range map[string][]string{
			"same": {"--prefix=/shop"}, "inside": {"--url=/shop/pay"}, "template": {"--url=/{any}/pay"},
		} {
			stoketest.Contains(t, stoke.Fail(append([]string{"route", "create", "-n", ant, name, "--function=f"}, flags...)...), "route shop in namespace zebra")
		}
		_, limited := stoke.NewToken("-n", ant)
		hosted := []string{"route", "create", "-n", ant, "--function=f", "--prefix=/shop"}
		stoketest.Contains(t, stoke.Fail(append(hosted, "hosted", "--host=a.example", "--token", limited)...), "write this route with a token for all namespaces")
		stoke.Run(append(hosted, "trusted", "--host=b.example")...)
		stoke.Get("/shop", "Host: b.example").Expect(t, http.StatusOK, "ant")
		stoke.Run("route", "create", "-n", ant, "fallback", "--function=f", "--prefix=/")
		stoke.Run("route", "create", "-n", ant, "post", "--function=f", "--url=/shop/pay", "--method=POST")
		stoketest.Contains(t, stoke.Fail("route", "update", "-n", ant, "f", "--prefix=/shop/pay"), "older route")
		stoke.Get("/shop/pay", "Host: a.example").Expect(t, http.StatusOK, "zebra")
		stoke.Post("/shop/pay", "").Expect(t, http.StatusOK, "ant")

		// Updating a route does not reset its age, so it keeps its precedence.
		stoke.Run("route", "update", "-n", zebra, "shop", "--keepprefix")
		stoke.Get("/shop/pay").Expect(t, http.StatusOK, "zebra")
		stoke.Run("route", "delete", "-n", zebra, "shop")
		stoke.Run("route", "wait", "-n", ant, "inside")
	})

	t.Run("functions call their own namespace by name", func(t *testing.T) {
		stoke.Run("deploy", "-n", ant, "--no-route", stoketest.File(t, "hidden.js", harness.Echo))
		stoke.Run("deploy", "-n", ant, stoketest.File(t, "caller.js", `module.exports = async ({ request: { query } }) => {
			const answer = await fetch(process.env[query.base].replace(query.from, query.to) + query.path);
			return { status: answer.status, body: await answer.text() };
		};`))
		call := func(query string) stoketest.Response {
			return stoke.Get("/" + ant + "/caller?base=STOKE_INTERNAL_URL&" + query)
		}
		for path, sees := range map[string]string{"hidden": "/", ant + "/hidden/a/b": "/a/b", "hidden:1/x": "/x"} {
			echoed := harness.ParseEcho(t, call("path=/fission-function/"+path))
			if echoed.URL != sees || echoed.Header("x-fission-full-url") != "/fission-function/"+path {
				t.Errorf("%s was seen as %s, from %s", path, echoed.URL, echoed.Header("x-fission-full-url"))
			}
		}
		call("path=/fission-function/"+zebra+"/f").Expect(t, http.StatusNotFound, "")
		call("path=/fission-function/f&from=/"+ant+".&to=/"+zebra+".").Expect(t, http.StatusNotFound, "")
		stoke.Get("/fission-function/"+ant+"/hidden").Expect(t, http.StatusNotFound, "")
		stoke.Get("/"+ant+"/caller?base=STOKE_ROUTER_URL&path=/"+zebra+"/f").Expect(t, http.StatusOK, "zebra")
	})
}
