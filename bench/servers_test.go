package bench

import (
	"fmt"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/stokefn/stoke/internal/stoketest"
)

// This file starts the servers that warm requests are compared with.

// nginxHeaders makes nginx add the same headers to requests and responses as Stoke does. The fixed values have the length of Stoke's.
const nginxHeaders = `
	proxy_set_header Host $http_host;
	proxy_set_header X-Forwarded-For $remote_addr;
	proxy_set_header X-Forwarded-Proto $scheme;
	proxy_set_header Forwarded 'host="$http_host";proto=$scheme';
	proxy_set_header X-Forwarded-Host $http_host;
	proxy_set_header X-Fission-Full-Url $request_uri;
	proxy_set_header X-Stoke-Prefix /hello;
	proxy_set_header X-Fission-Request-ID $request_id;
	proxy_set_header X-Fission-Function-Name hello;
	proxy_set_header X-Fission-Function-Namespace default;
	proxy_set_header X-Fission-Function-Uid 00000000-0000-0000-0000-000000000000;
	proxy_set_header X-Fission-Function-ResourceVersion 10;
	add_header X-Fission-Request-Id $request_id;
	add_header X-Content-Type-Options nosniff;`

// nginxConfig returns the configuration of a proxy with one worker for each core, no access log,
// keep-alive connections to both clients and upstreams, and Stoke's headers.
func nginxConfig(listen string, upstreams ...string) string {
	return fmt.Sprintf(`daemon off; user root; worker_processes %d; pid nginx.pid; error_log stderr error; events {}
http {
	access_log off; keepalive_requests 100000000;
	client_body_temp_path t; proxy_temp_path t; fastcgi_temp_path t; uwsgi_temp_path t; scgi_temp_path t;
	upstream function { server %s; keepalive 64; keepalive_requests 100000000; }
	server { listen %s reuseport; location / { proxy_pass http://function; proxy_http_version 1.1; proxy_set_header Connection ""; %s } }
}`, runtime.NumCPU(), strings.Join(upstreams, "; server "), listen, nginxHeaders)
}

// startNginx starts an nginx that proxies to Unix sockets, and returns its URL.
func startNginx(b *testing.B, sockets ...string) string {
	address := "127.0.0.1:" + stoketest.FreePort(b, "127.0.0.1")
	var upstreams []string
	for _, socket := range sockets {
		upstreams = append(upstreams, "unix:"+socket)
	}
	config := stoketest.File(b, "nginx.conf", nginxConfig(address, upstreams...))
	startDaemon(b, "", "nginx", "-e", "stderr", "-p", filepath.Dir(config), "-c", config)
	return "http://" + address + "/"
}

// caddyConfig takes a port and the path of a Unix socket. Caddy adds the X-Forwarded headers by itself.
const caddyConfig = `{
	admin off
	auto_https off
	log {
		level error
	}
}
http://127.0.0.1:%s {
	bind 127.0.0.1
	header X-Content-Type-Options nosniff
	header X-Fission-Request-Id {http.request.uuid}
	reverse_proxy unix/%s {
		header_up Forwarded "host=\"{hostport}\";proto={scheme}"
		header_up X-Fission-Full-Url {uri}
		header_up X-Stoke-Prefix /hello
		header_up X-Fission-Request-ID {http.request.uuid}
		header_up X-Fission-Function-Name hello
		header_up X-Fission-Function-Namespace default
		header_up X-Fission-Function-Uid 00000000-0000-0000-0000-000000000000
		header_up X-Fission-Function-ResourceVersion 10
		transport http {
			compression off
			keepalive_idle_conns_per_host 64
		}
	}
}
`

// startCaddy starts a Caddy that proxies to a Unix socket with Stoke's headers, and returns its URL.
func startCaddy(b *testing.B, socket string) string {
	port := stoketest.FreePort(b, "127.0.0.1")
	dir := stoketest.Dir(b, map[string]string{"Caddyfile": fmt.Sprintf(caddyConfig, port, socket)})
	b.Setenv("XDG_DATA_HOME", dir)
	b.Setenv("XDG_CONFIG_HOME", dir)
	startDaemon(b, dir, "caddy", "run")
	return "http://127.0.0.1:" + port + "/"
}

// workerdConfig takes the address to listen on.
const workerdConfig = `using Workerd = import "/workerd/workerd.capnp";
const config :Workerd.Config = (
	services = [(name = "hello", worker = (modules = [(name = "hello.js", esModule = embed "hello.js")], compatibilityDate = "2026-01-01"))],
	sockets = [(name = "http", address = %q, http = (), service = "hello")],
);`

// startWorkerd starts a workerd that serves a hello function by itself, and returns its URL.
func startWorkerd(b *testing.B) string {
	address := "127.0.0.1:" + stoketest.FreePort(b, "127.0.0.1")
	dir := stoketest.Dir(b, map[string]string{
		"config.capnp": fmt.Sprintf(workerdConfig, address),
		"hello.js":     "export default { fetch: async () => new Response('hello') };",
	})
	startDaemon(b, dir, "workerd", "serve", "config.capnp")
	return "http://" + address + "/"
}
