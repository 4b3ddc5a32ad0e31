package local

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/stokefn/stoke/internal/backend/local/firewall"
	"github.com/stokefn/stoke/internal/compute/launch"
	"github.com/stokefn/stoke/runtimes"
)

// The agent must find the port on which a command listens. Under a firewall, the real port differs from the port that
// the command asked for, and only the firewall knows both. So the server lists them in a file that the sandbox can read.

// publishListeners starts to list the process's listeners, and tells the process where the list is.
func (p *process) publishListeners(choice *launch.Choice) {
	if p.firewallListener == nil {
		return
	}
	p.publishesListeners.Store(true)
	if choice.Variables == nil {
		choice.Variables = map[string]string{}
	}
	choice.Variables[runtimes.ListenersVariable] = filepath.Join(p.driver.runtimesDirInside(), listenersDir, p.listenersName())
}

// listenersName returns the name of the process's list. Other sandboxes can see that name, so it reveals nothing about the process.
func (p *process) listenersName() string { return p.name[len(p.name)-idLength:] }

func (p *process) listenersPath() string {
	return filepath.Join(p.driver.dir, runtimesDir, listenersDir, p.listenersName())
}

// writeListeners replaces the process's list, if the process has asked for one.
func (p *process) writeListeners(listeners []firewall.Listener) {
	if !p.publishesListeners.Load() {
		return
	}
	var lines []byte
	for _, listener := range listeners {
		lines = fmt.Appendln(lines, listener.RequestedPort, listener.Address)
	}
	// If the write fails, the load times out.
	path := p.listenersPath()
	if os.WriteFile(path+".new", lines, 0o644) == nil {
		_ = os.Rename(path+".new", path)
	}
}
