package test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"net/netip"
	"strings"
	"testing"

	"github.com/stokefn/stoke/internal/stoketest"
)

// mirror is a Node function that answers with the request as it arrived.
const mirror = `module.exports = async ({ request: r }) => ({ body: { method: r.method, url: r.url, headers: r.headersDistinct, params: r.params } });`

type mirrored struct {
	Method, URL string
	Headers     map[string][]string
	Params      map[string]string
}

func (m mirrored) header(name string) string { return strings.Join(m.Headers[name], "|") }

func reflected(t *testing.T, answer stoketest.Response) (m mirrored) {
	t.Helper()
	stoketest.Must(t, json.Unmarshal([]byte(answer.Expect(t, http.StatusOK, "").Body), &m))
	return m
}

func routeYAML(name, function, spec string) string {
	return fmt.Sprintf("---\n{apiVersion: fission.io/v1, kind: HTTPTrigger, metadata: {name: %s}, spec: {functionref: {name: %s}, %s}}\n", name, function, spec)
}

// hostField returns the field that gives a route in YAML the test's host, and a comma.
func hostField(s *stoketest.Platform) string { return "host: '" + s.Host + "', " }

// publicHost returns a Host header that the test's routes take, and that is not the router's own address.
func publicHost(s *stoketest.Platform) string { return cmp.Or(s.Host, "shop.test") }

// createOnEveryHost makes a function that answers at the router's own address, and returns its path.
func createOnEveryHost(s *stoketest.Platform, name, code string) (path string) {
	path = "/" + s.Namespace + "/" + name
	s.Create(name+".js", code, "--prefix", path, "--host=")
	return path
}

func TestRoutesMatchByPrecedence(t *testing.T) {
	s := startAlone(t)
	s.Run("pkg", "create", "mirror", "--code", stoketest.File(t, "mirror.js", mirror))
	s.Get("/").Expect(t, http.StatusOK, "")
	for _, name := range []string{"a", "b"} {
		s.Run("fn", "create", name, "--pkg=mirror")
	}
	s.Apply(routeYAML("template", "a", `relativeurl: "/users/{id}", methods: [GET]`) +
		routeYAML("literal", "b", `relativeurl: /users/me, method: get`) +
		routeYAML("digits", "b", `relativeurl: "/n/{n:[0-9]{2}}"`) +
		routeYAML("rest", "b", `relativeurl: "/files/{path:.*}/raw"`) +
		routeYAML("short", "a", `prefix: /api`) +
		routeYAML("long", "b", `prefix: /api/v2`) +
		routeYAML("below", "a", `prefix: /dir/`) +
		routeYAML("kept", "a", `prefix: /kept, keepPrefix: true`) +
		routeYAML("hosted", "b", `prefix: /api, host: Shop.Example`) +
		routeYAML("root", "b", `relativeurl: /`))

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
		m := reflected(t, s.Get(c.path, "Host: "+c.host))
		got := []string{m.header("x-fission-function-name"), m.URL, fmt.Sprint(m.Params), m.header("x-fission-full-url")}
		if want := []string{c.function, c.sees, "map[" + c.params + "]", c.path}; fmt.Sprintf("%q", got) != fmt.Sprintf("%q", want) {
			t.Errorf("%s%s gave %q, want %q", c.host, c.path, got, want)
		}
	}
	for _, path := range []string{"/users/7/", "/n/421", "/apix", "/dir", "/fission-function/a", "/fission-function/" + s.Namespace + "/a"} {
		s.Get(path).Expect(t, http.StatusNotFound, "route_not_found")
	}
	if allow := s.Post("/users/7", "").Expect(t, http.StatusMethodNotAllowed, "method_not_allowed").Header.Get("Allow"); allow != "GET, HEAD" {
		t.Errorf("Allow is %q", allow)
	}
	s.Do(s.Request(http.MethodHead, "/users/7", nil)).Expect(t, http.StatusOK, "")

	t.Run("platform headers from a client are dropped", func(t *testing.T) {
		answer := s.Get("/users/7", "X-Fission-Params-Id: 8", "X_Fission_Params_Admin: 1", "X-Fission-Function-Name: z", "X-Fission-Request-ID: mine",
			"X-Stoke-Prefix: /evil", "X-Many: 1", "X-Many: 2", "X-Forwarded-For: 192.0.2.1", "X-Forwarded-Proto: https", "X-Real-Ip: 192.0.2.1", "X_Forwarded_User: root", "Connection: X-Hop", "X-Hop: 1")
		m := reflected(t, answer)
		for name, want := range map[string]string{
			"x-fission-params-id": "7", "x_fission_params_admin": "", "x-fission-function-name": "a", "x-stoke-prefix": "", "x-hop": "",
			"x-fission-request-id": answer.Header.Get("X-Fission-Request-ID"), "x-fission-function-namespace": s.Namespace,
			"x-forwarded-proto": "http", "x-real-ip": "", "x_forwarded_user": "", "x-many": "1|2", "accept-encoding": "",
		} {
			if got := m.header(name); got != want || got == "mine" {
				t.Errorf("%s is %q, want %q", name, got, want)
			}
		}
		if client, err := netip.ParseAddr(m.header("x-forwarded-for")); err != nil || client.String() == "192.0.2.1" {
			t.Errorf("the client's address is %q", m.header("x-forwarded-for"))
		}
	})

	t.Run("routes change without pausing a request", func(t *testing.T) {
		stop := s.SteadyLoad(t, "/api/x")
		for _, function := range []string{"b", "a", "b"} {
			s.Run("route", "update", "short", "--function", function)
			if got := reflected(t, s.Get("/api/x")).header("x-fission-function-name"); got != function {
				t.Errorf("%s answered, want %s", got, function)
			}
		}
		s.Run("route", "delete", "below")
		s.Get("/dir/").Expect(t, http.StatusNotFound, "")
		stop()
	})

	t.Run("two routes swap their paths", func(t *testing.T) {
		for _, paths := range [][2]string{{"/x", "/y"}, {"/y", "/x"}, {"/x", "/y"}} {
			s.Apply(routeYAML("one", "a", "prefix: "+paths[0]) + routeYAML("two", "b", "prefix: "+paths[1]))
			if got := reflected(t, s.Get(paths[0])).header("x-fission-function-name"); got != "a" {
				t.Errorf("%s answered at %s", got, paths[0])
			}
		}
	})

	t.Run("weights share requests", func(t *testing.T) {
		for weight, want := range map[int]int{50: 2, 0: 1} {
			path := fmt.Sprint("/split", weight)
			s.Run("route", "create", "--url", path, "--function=a", "--function=b", fmt.Sprintf("--weight=%d,%d", weight, 100-weight))
			seen := map[string]bool{}
			for range 60 {
				seen[reflected(t, s.Get(path)).header("x-fission-function-name")] = true
			}
			if len(seen) != want || !seen["b"] {
				t.Errorf("with a at %d%%, %v answered", weight, seen)
			}
		}
	})
}

func TestCORS(t *testing.T) {
	s := startNode(t)
	s.Create("f.js", `module.exports = async () => ({ headers: { Vary: 'Cookie' }, body: 'ok' });`)
	s.Apply(routeYAML("cors", "f", hostField(s)+`relativeurl: /cors, methods: [PUT], corsConfig: {allowOrigins: ["https://a.example"], `+
		`allowHeaders: [X-Key], exposeHeaders: [X-Total], allowCredentials: true, maxAge: 10m}`))
	preflight := func(origin, method string) stoketest.Response {
		return s.Do(s.Request(http.MethodOptions, "/cors", nil, "Origin: "+origin, "Access-Control-Request-Method: "+method))
	}
	stoketest.Contains(t, fmt.Sprint(preflight("https://a.example", "PUT").Expect(t, http.StatusNoContent, "").Header),
		"Allow-Origin:[https://a.example]", "Allow-Methods:[PUT]", "Allow-Headers:[X-Key]", "Allow-Credentials:[true]", "Max-Age:[600]")
	preflight("https://b.example", "PUT").Expect(t, http.StatusForbidden, "")
	preflight("https://a.example", "DELETE").Expect(t, http.StatusForbidden, "")

	allowed := s.Do(s.Request(http.MethodPut, "/cors", nil, "Origin: https://a.example")).Expect(t, http.StatusOK, "ok")
	stoketest.Contains(t, fmt.Sprint(allowed.Header), "Allow-Origin:[https://a.example]", "Expose-Headers:[X-Total]", "Vary:[Origin Cookie]")
	for _, other := range []stoketest.Response{s.Do(s.Request(http.MethodPut, "/cors", nil, "Origin: https://b.example")), s.Get("/f", "Origin: https://a.example")} {
		if origin := other.Expect(t, http.StatusOK, "ok").Header.Get("Access-Control-Allow-Origin"); origin != "" {
			t.Errorf("%s was allowed", origin)
		}
	}
}

func TestNamespacesKeepThingsApart(t *testing.T) {
	s := startAlone(t)
	zebra, ant := s.NewNamespace("zebra"), s.NewNamespace("ant")
	for _, namespace := range []string{zebra, ant} {
		url := s.Run("deploy", "-n", namespace, stoketest.File(t, "f.js", answering(namespace)))
		stoketest.Contains(t, url, "/"+namespace+"/f")
		s.Get("/"+namespace+"/f").Expect(t, http.StatusOK, namespace)
	}
	s.Get("/f").Expect(t, http.StatusNotFound, "")
	stoketest.Contains(t, s.Fail("fn", "test", "f"), "does not exist in namespace "+s.Namespace)

	t.Run("a route cannot take another namespace's requests", func(t *testing.T) {
		s.Run("route", "create", "-n", zebra, "shop", "--function=f", "--prefix=/shop")
		for name, flags := range map[string][]string{
			"same": {"--prefix=/shop"}, "inside": {"--url=/shop/pay"}, "template": {"--url=/{any}/pay"}, "hosted": {"--prefix=/shop", "--host=a.example"},
		} {
			stoketest.Contains(t, s.Fail(append([]string{"route", "create", "-n", ant, name, "--function=f"}, flags...)...), "route shop in namespace zebra")
		}
		s.Run("route", "create", "-n", ant, "fallback", "--function=f", "--prefix=/")
		s.Run("route", "create", "-n", ant, "post", "--function=f", "--url=/shop/pay", "--method=POST")
		stoketest.Contains(t, s.Fail("route", "update", "-n", ant, "f", "--prefix=/shop/pay"), "older route")
		s.Get("/shop/pay", "Host: a.example").Expect(t, http.StatusOK, "zebra")
		s.Post("/shop/pay", "").Expect(t, http.StatusOK, "ant")

		// An edit in place does not make a route a newcomer.
		s.Run("route", "update", "-n", zebra, "shop", "--keepprefix")
		s.Get("/shop/pay").Expect(t, http.StatusOK, "zebra")
		s.Run("route", "delete", "-n", zebra, "shop")
		s.Run("route", "wait", "-n", ant, "inside")
	})

	t.Run("functions call their own namespace by name", func(t *testing.T) {
		s.Run("deploy", "-n", ant, "--no-route", stoketest.File(t, "hidden.js", mirror))
		s.Run("deploy", "-n", ant, stoketest.File(t, "caller.js", `module.exports = async ({ request: { query } }) => {
			const answer = await fetch(process.env[query.base].replace(query.from, query.to) + query.path);
			return { status: answer.status, body: await answer.text() };
		};`))
		call := func(query string) stoketest.Response {
			return s.Get("/" + ant + "/caller?base=STOKE_INTERNAL_URL&" + query)
		}
		for path, sees := range map[string]string{"hidden": "/", ant + "/hidden/a/b": "/a/b", "hidden:1/x": "/x"} {
			m := reflected(t, call("path=/fission-function/"+path))
			if m.URL != sees || m.header("x-fission-full-url") != "/fission-function/"+path {
				t.Errorf("%s was seen as %s, from %s", path, m.URL, m.header("x-fission-full-url"))
			}
		}
		call("path=/fission-function/"+zebra+"/f").Expect(t, http.StatusNotFound, "")
		call("path=/fission-function/f&from=/"+ant+".&to=/"+zebra+".").Expect(t, http.StatusNotFound, "")
		s.Get("/fission-function/"+ant+"/hidden").Expect(t, http.StatusNotFound, "")
		s.Get("/"+ant+"/caller?base=STOKE_ROUTER_URL&path=/"+zebra+"/f").Expect(t, http.StatusOK, "zebra")
	})
}
