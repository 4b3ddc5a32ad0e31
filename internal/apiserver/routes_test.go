package apiserver

import (
	"testing"

	v1 "github.com/stokefn/stoke/api/v1"
)

func TestARoutesURLHasItsHostAndTheRoutersPort(t *testing.T) {
	for _, test := range []struct{ router, host, want string }{
		{"http://127.0.0.1:8888", "", "http://127.0.0.1:8888/a"},
		{"http://127.0.0.1:8888", "shop.test", "http://shop.test:8888/a"},
		{"http://127.0.0.1:8888", "shop.test:80", "http://shop.test:80/a"},
		{"https://fn.test", "shop.test", "https://shop.test/a"},
	} {
		route := &v1.HTTPTrigger{Spec: v1.HTTPTriggerSpec{Host: test.host, Prefix: "/a"}}
		if got := routeURL(test.router, route); got != test.want {
			t.Errorf("host %q behind %s: got %s, want %s", test.host, test.router, got, test.want)
		}
	}
}
