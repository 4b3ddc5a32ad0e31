package local

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/backend/local/firewall"
	"github.com/stokefn/stoke/internal/backend/local/sandbox"
	"github.com/stokefn/stoke/internal/compute/pool"
)

// This file gives each sandbox its firewall, and works out which local services every sandbox may reach.

// advice says how to let the process connect to a service. The flag replaces a function's list, so the advice has the whole list.
func (p *process) advice(service string) string {
	version := p.version.Load()
	if version == nil {
		return "to allow it, start the server with --allow-local " + service
	}
	var services []string
	for _, allowed := range p.driver.opts.AllowedFor(version) {
		services = append(services, string(allowed))
	}
	return "to allow it, deploy with --allow-local " + strings.Join(append(services, service), ",")
}

// withRefusal adds the firewall's last note to the reason that code failed to load. The code's own error says only "connection refused".
func (p *process) withRefusal(reason string) string {
	if refusal := p.lastRefusal.Load(); refusal != nil {
		return reason + "\nThe firewall " + *refusal
	}
	return reason
}

// awaitSandbox waits until a process's sandbox is built, and from then on answers for its firewall.
func (p *process) awaitSandbox(ctx context.Context, reporter *sandbox.Reporter, note func(string)) {
	report := reporter.Await(ctx)
	if p.driver.walls.Namespaces && report.PID != 0 {
		p.programPID = report.PID
		p.program, _ = os.FindProcess(report.PID) // it cannot fail on Linux
	}
	if report.Calls == nil {
		return
	}
	opts := firewall.Options{Rules: p.firewallRules, Note: note, Advice: p.advice, Port: p.port, IsReserved: p.driver.isReserved}
	if !p.driver.walls.Namespaces {
		opts.SocketDirs = []string{p.dir, p.temp}
	}
	p.firewall = report.Calls
	go firewall.Serve(report.Calls, opts)
}

// firewallRules returns the server's rules, and those of the process's function once it has one.
func (p *process) firewallRules() firewall.Rules {
	rules := p.driver.opts.Firewall
	if version := p.version.Load(); version != nil {
		rules.Services = slices.Concat(rules.Services, p.driver.opts.AllowedFor(version))
	}
	return rules
}

func loopbackAddress(port uint16) pool.Address {
	return pool.Address{Network: "tcp", Addr: fmt.Sprint("127.0.0.1:", port)}
}

func (d *Driver) isReserved(port uint16) bool {
	_, reserved := d.addresses.Load(loopbackAddress(port))
	return reserved
}

// givenServices returns the proxies and registries that the server's variables, the builds' variables
// and the settings files that they name refer to.
func givenServices(buildVariables map[string]string) (services []v1.LocalService) {
	variables := buildSettingVariables()
	for _, name := range inherited {
		if isProxyVariable(name) {
			variables[name] = os.Getenv(name)
		}
	}
	for name, value := range buildVariables {
		if isBuildSetting(name) || namesARegistry.MatchString(name) {
			variables[name] = value
		}
	}

	var files []string
	for name, value := range variables {
		if isProxyVariable(name) && value != "" && !strings.Contains(value, "://") {
			value = "http://" + value
		}
		services = append(services, servicesIn(value)...)
		files = append(files, pathsIn(value)...)
	}
	for _, path := range files {
		services = append(services, servicesIn(commentLine.ReplaceAllString(readSettings(path), ""))...)
	}
	slices.Sort(services)
	return slices.Compact(services)
}

func isProxyVariable(name string) bool {
	return slices.Contains([]string{"HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"}, strings.ToUpper(name))
}

// readSettings returns the start of a file, or nothing if the path names no ordinary file.
func readSettings(path string) string {
	const most = 64 << 10
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return ""
	}
	file, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer file.Close()
	text, _ := io.ReadAll(io.LimitReader(file, most)) // what could be read is enough
	return string(text)
}

var (
	namesARegistry = regexp.MustCompile(`(?i)proxy|registry|index|mirror`)
	commentLine    = regexp.MustCompile(`(?m)^\x{feff}?[ \t]*[#;].*$`)
	urlInText      = regexp.MustCompile(`(?i)\b(?:https?|socks[45][ah]?)://[^\s,|"'/]+`)
	defaultPorts   = map[string]string{"http": "80", "https": "443"}
)

// servicesIn returns the host and port of each URL in a text.
func servicesIn(text string) (services []v1.LocalService) {
	const socksPort = "1080"
	for _, found := range urlInText.FindAllString(text, -1) {
		if u, err := url.Parse(found); err == nil && u.Hostname() != "" {
			services = append(services, v1.LocalService(net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), defaultPorts[u.Scheme], socksPort))))
		}
	}
	return services
}
