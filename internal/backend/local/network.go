package local

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/stokefn/stoke/internal/backend/local/firewall"
	"github.com/stokefn/stoke/internal/compute/link"
)

// This file connects each sandbox to its firewall.

// startFirewall answers the sandbox's socket calls in a new goroutine, until the sandbox ends or listener is closed.
func (p *process) startFirewall(listener *os.File, logRefusal func(string)) {
	opts := firewall.Options{
		Rules:        p.firewallRules,
		Log:          logRefusal,
		Advice:       p.allowLocalAdvice,
		ReservedPort: p.port,
		IsReserved:   p.driver.isPortReserved,
		OnListen:     p.writeListeners,
	}
	if !p.driver.layers.Namespaces {
		opts.SocketDirs = []string{p.dir, p.tempDir}
	}
	p.firewallListener = listener
	go firewall.Serve(listener, opts)
}

// firewallRules returns the rules for every sandbox. If the process has a version, it adds the services
// that the version's function is allowed to reach.
func (p *process) firewallRules() firewall.Rules {
	rules := p.driver.opts.Firewall
	if version := p.version.Load(); version != nil {
		rules.Services = slices.Concat(rules.Services, p.driver.opts.AllowedServices(version))
	}
	return rules
}

// allowLocalAdvice returns instructions for allowing the process to connect to a service.
func (p *process) allowLocalAdvice(service string) string {
	version := p.version.Load()
	if version == nil {
		return "to allow it, start the server with --allow-local " + service
	}
	// --allow-local replaces a function's whole list, so the advice repeats the services that are already allowed.
	var services []string
	for _, allowed := range p.driver.opts.AllowedServices(version) {
		services = append(services, string(allowed))
	}
	services = append(services, service)
	return "to allow it, deploy with --allow-local " + strings.Join(services, ",")
}

// logRefusal saves a line from the firewall as the process's last refusal.
// If the process has a version, it also writes the line to the function's log.
func (p *process) logRefusal(message string) {
	p.lastRefusal.Store(&message)
	if version := p.version.Load(); version != nil {
		p.driver.opts.Recorder.LogPlatform(version, p.name, message)
	}
}

// withLastRefusal appends the firewall's last log line, if there is one, to the reason why a function failed to load.
// Without that line, the user would see only the function's "connection refused" error.
func (p *process) withLastRefusal(reason string) string {
	if refusal := p.lastRefusal.Load(); refusal != nil {
		return reason + "\nThe firewall " + *refusal
	}
	return reason
}

func loopbackAddress(port uint16) link.Address {
	return link.Address{Network: "tcp", Addr: fmt.Sprint("127.0.0.1:", port)}
}

// isPortReserved reports whether a loopback port is the address of a custom runtime.
func (d *Driver) isPortReserved(port uint16) bool {
	_, isReserved := d.addresses.Load(loopbackAddress(port))
	return isReserved
}
