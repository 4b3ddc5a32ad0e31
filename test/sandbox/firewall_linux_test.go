//go:build !cluster

package sandbox

import (
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"path/filepath"
	"testing"

	"github.com/stokefn/stoke/internal/stoketest"
	"github.com/stokefn/stoke/test/harness"
)

// networkProbe is a Python function that tries many ways to reach the addresses in its query, and then uses its own sockets.
// It reports which attempts succeeded, in three groups: services (which --allow-local permits), never, and own.
// A datagram counts as a success if sending it returns no error.
const networkProbe = `
import json, multiprocessing, os, socket, urllib.parse, urllib.request
from socket import AF_INET, AF_INET6, AF_UNIX, SOCK_DGRAM

def connect(address, family=AF_INET):
    with socket.socket(family) as s:
        s.connect(address)
    return True
def serve(address, family=AF_INET):
    s = socket.socket(family)
    if address is not None:
        s.bind(address)
    s.listen()
    return s
def talk(server, address=None):
    with server, socket.socket(server.family) as client:
        client.connect(address or server.getsockname())
        client.sendall(b'x')
        server.settimeout(10)
        return server.accept()[0].recv(1) == b'x'
def datagrams():
    with socket.socket(type=SOCK_DGRAM) as server, socket.socket(type=SOCK_DGRAM) as client:
        server.bind(('127.0.0.1', 8125))
        client.sendmsg([b'a', b'b'], [], 0, ('127.0.0.1', 8125))
        data, sender = server.recvfrom(2)
        server.sendto(data, sender)
        return client.recv(2) == b'ab'
def pass_descriptor():
    a, b = socket.socketpair()
    socket.send_fds(a, [b'x'], [0])
    return len(socket.recv_fds(b, 1, 1)[1]) == 1
def closed_port():
    with serve(('127.0.0.1', 0)) as s:
        address = s.getsockname()
    return connect(address)
def share():
    with multiprocessing.get_context('fork').Manager() as manager:
        return manager.list([1])[0] == 1
def linked(target):
    link = os.environ['TMPDIR'] + '/' + os.urandom(2).hex()
    os.symlink(target, link)
    return connect(link, AF_UNIX)
def attempt(action):
    try:
        return bool(action())
    except OSError:
        return False

def app(environ, start):
    t = dict(urllib.parse.parse_qsl(environ['QUERY_STRING']))
    port, udp, tmp = int(t['port']), lambda: socket.socket(type=SOCK_DGRAM), os.environ['TMPDIR']
    services = {
        'connect to loopback': lambda: connect(('127.0.0.1', port)),
        'connect to 0.0.0.0': lambda: connect(('0.0.0.0', port)),
        'connect to a mapped address': lambda: connect(('::ffff:127.0.0.1', port), AF_INET6),
        'send a datagram': lambda: udp().sendto(b'x', ('127.0.0.1', port)),
        'send a datagram as a message': lambda: udp().sendmsg([b'x'], [], 0, ('127.0.0.1', port)),
        'connect a datagram socket': lambda: udp().connect(('127.0.0.1', port)) is None,
    }
    never = {
        'connect as it sends': lambda: socket.socket().sendto(b'x', socket.MSG_FASTOPEN, ('127.0.0.1', port)),
        "connect to another instance's port": lambda: connect(('127.0.0.1', int(t['instance']))),
        'connect to the API': lambda: connect(('127.0.0.1', int(t['api']))),
        'connect to a port that it has closed': closed_port,
        'connect to a Unix socket of the machine': lambda: connect(t['socket'], AF_UNIX),
        'follow a link to that socket': lambda: linked(t['socket']),
    }
    own = {
        "serve on a port that the machine's service has": lambda: talk(serve(('127.0.0.1', port)), ('localhost', port)),
        'serve on every address': lambda: talk(serve(('', 3000)), ('127.0.0.1', 3000)),
        'serve on any port': lambda: talk(serve(('127.0.0.1', 0))),
        'listen without binding': lambda: talk(serve(None)),
        'exchange datagrams': datagrams,
        'serve on a Unix socket': lambda: talk(serve(tmp + '/' + os.urandom(2).hex(), AF_UNIX)),
        'serve on an abstract socket': lambda: talk(serve('\0' + os.urandom(8).hex(), AF_UNIX)),
        'pass a descriptor': pass_descriptor,
        'share a list with a child process': share,
        'call the router': lambda: urllib.request.urlopen(os.environ['STOKE_ROUTER_URL']).status == 200,
        'call a function': lambda: urllib.request.urlopen(os.environ['STOKE_INTERNAL_URL'] + '/fission-function/neighbour').status == 200,
    }
    results = {name: {k: attempt(v) for k, v in group.items()} for name, group in (('services', services), ('never', never), ('own', own))}
    start('200 OK', [])
    return [json.dumps(results).encode()]
`

// neighbour is a Python function that listens on a TCP port, and responds with the port's number.
const neighbour = `
import socket
server = socket.create_server(('', 0))
def main():
    return str(server.getsockname()[1])
`

func portOf(t *testing.T, address string) string {
	u, err := url.Parse(address)
	stoketest.Must(t, err)
	return u.Port()
}

func TestAFunctionReachesOnlyItsOwnSocketsAndWhatItIsAllowed(t *testing.T) {
	t.Parallel()
	for _, host := range hosts {
		t.Run(host.name, func(t *testing.T) {
			t.Parallel()
			setup := host.prepare(t)
			setup.Firewalled = true
			stoke := setup.Start(t)
			stoke.SetPoolSize(1, "python")
			port := portOf(t, stoketest.Serve(t, "127.0.0.1", func(http.ResponseWriter, *http.Request) {}))
			socket, err := net.Listen("unix", filepath.Join(setup.home, "service.sock"))
			stoketest.Must(t, err)
			defer socket.Close()
			stoke.Create("neighbour.py", neighbour)
			stoke.Create("prober.py", networkProbe)
			query := url.Values{"port": {port}, "api": {portOf(t, stoke.API)}, "socket": {socket.Addr().String()}, "instance": {stoke.Get("/neighbour").Body}}

			expect := func(allowed bool) {
				t.Helper()
				var results struct{ Services, Never, Own map[string]bool }
				stoketest.Must(t, json.Unmarshal([]byte(stoke.Get("/prober?"+query.Encode()).Expect(t, http.StatusOK, "").Body), &results))
				for _, group := range []struct {
					results map[string]bool
					want    bool
				}{{results.Services, allowed}, {results.Never, false}, {results.Own, true}} {
					stoketest.Equal(t, "whether anything was tried", len(group.results) > 0, true)
					for action, worked := range group.results {
						stoketest.Equal(t, "whether the function can "+action, worked, group.want)
					}
				}
			}
			expect(false)
			stoke.AwaitOutput(fmt.Sprintf("refused a connection to 127.0.0.1:%s, which is on the server's own machine; to allow it, deploy with --allow-local %[1]s", port), "fn", "log", "prober")
			stoke.Run("fn", "update", "prober", "--allow-local", port)
			expect(true)
			stoke.Run("fn", "update", "prober", "--allow-local=")
			expect(false)
			stoketest.Contains(t, stoke.Run("check"), "connections to this machine and its link are checked")
		})
	}
}

func startFirewalled(t *testing.T, flags ...string) *stoketest.Server {
	t.Helper()
	t.Parallel()
	stoketest.Need(t, stoketest.Node)
	stoke := stoketest.Setup{Flags: flags, Firewalled: true}.Start(t)
	stoke.SetPoolSize(1, "node")
	return stoke
}

func TestAFunctionIsNotTreatedAsATrustedProxy(t *testing.T) {
	stoke := startFirewalled(t, "--trusted-proxies=127.0.0.1")
	stoke.Create("who.js", "module.exports = async ({ request }) => request.ip;")
	stoke.Create("forger.js", `
const ask = async (url) => (await fetch(url, { headers: { 'X-Forwarded-For': '203.0.113.9' } })).text();
const { STOKE_ROUTER_URL: router, STOKE_INTERNAL_URL: internal } = process.env;
module.exports = async () => [await ask(router + '/who'), await ask(router.replace('127.0.0.1', 'localhost') + '/who'), await ask(internal + '/fission-function/who')];`)
	stoke.Get("/who", "X-Forwarded-For: 203.0.113.9").Expect(t, http.StatusOK, "203.0.113.9")
	stoke.Get("/forger").Expect(t, http.StatusOK, `["127.0.0.1","127.0.0.1","127.0.0.1"]`)
}

func TestAFailureThatTheFirewallCausedNamesTheFlag(t *testing.T) {
	stoke := startFirewalled(t)
	database := stoketest.Serve(t, "127.0.0.1", func(http.ResponseWriter, *http.Request) {})
	connect := fmt.Sprintf("await fetch(%q)", database)
	advice := "deploy with --allow-local 5432," + portOf(t, database)

	stoke.Create("f.js", "module.exports = async () => "+connect, "--allow-local=5432")
	stoketest.Contains(t, stoke.Fail("fn", "test", "f"), advice)
	stoketest.Contains(t, stoke.Fail("deploy", stoketest.File(t, "load.mjs", connect+"; export default () => ''"), "--allow-local=5432"), advice)
}

func TestOnlyAnUnlimitedTokenAllowsALocalService(t *testing.T) {
	stoke := startFirewalled(t)
	_, secret := stoke.NewToken("-n", "default")
	limited := func(args ...string) []string { return append(args, "--server", stoke.API, "--token", secret) }
	code := stoketest.File(t, "f.js", harness.Answering("one"))

	stoketest.Contains(t, stoke.Fail(limited("deploy", code, "--allow-local=5432")...), "only a token with no limit can set --allow-local 5432")
	stoke.Run("deploy", code, "--allow-local=5432")
	stoke.Run(limited("deploy", stoketest.File(t, "f.js", harness.Answering("two")))...)
	stoketest.Contains(t, stoke.Fail(limited("fn", "update", "f", "--allow-local=5432,6379")...), "--allow-local 6379")
	stoketest.Contains(t, stoke.Fail("fn", "update", "f", "--allow-local=all"), "must be PORT or HOST:PORT")

	stoke.Run("fn", "update", "f", "--allow-local=")
	stoke.Run(limited("fn", "rollback", "f")...)
	fn, err := stoke.Client.Functions("default").Get(t.Context(), "f")
	stoketest.Must(t, err)
	stoketest.Equal(t, "the number of services after a rollback", len(fn.Spec.AllowLocal), 0)
}

func TestABuildReachesTheServersRegistryAndNoOtherService(t *testing.T) {
	answer := func(text string) string {
		return stoketest.Serve(t, "127.0.0.1", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, text) })
	}
	registry := answer("registry")
	allowed := answer("allowed")
	database := answer("database")
	stoke := startFirewalled(t, "--build-env=npm_config_registry="+registry, "--allow-local="+portOf(t, allowed))
	script := fmt.Sprintf(`for (const url of [%q, %q, %q]) console.log('got', await fetch(url).then((r) => r.text(), (e) => e.cause.code));`, registry, allowed, database)
	dir := stoketest.Dir(t, map[string]string{"index.js": harness.Answering("built"), "build.mjs": script})
	_, log, _ := stoke.Try("deploy", dir, "--name=f", "--buildcmd=node build.mjs")
	stoketest.Contains(t, log, "got registry", "got allowed", "got ECONNREFUSED", "start the server with --allow-local "+portOf(t, database))
}
