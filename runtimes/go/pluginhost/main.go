// Command pluginhost serves a Go function that was built as a plugin. A plugin loads only
// in a program from the same toolchain, so a server builds this with its machine's.
package main

import (
	"cmp"
	"fmt"
	"net/http"
	"plugin"

	"github.com/stokefn/stoke/runtimes/go/host"
)

func main() { host.Main(load) }

func load(order host.Order) (http.Handler, error) {
	opened, err := plugin.Open(order.Filepath)
	if err != nil {
		return nil, fmt.Errorf("the plugin does not match this machine (%w); build it here with no flags but -buildmode=plugin and -trimpath, or deploy its source", err)
	}
	name := cmp.Or(order.FunctionName, host.DefaultEntry)
	symbol, err := opened.Lookup(name)
	if err != nil {
		return nil, fmt.Errorf("the plugin exports no %s; name its handler with --entrypoint", name)
	}
	return host.Adapt(name, symbol)
}
