// Command pluginhost serves a Go function that was built as a plugin.
// A plugin loads only in a program that was built with the same toolchain,
// so the Stoke server compiles this command with the toolchain that is installed on its machine.
package main

import (
	"cmp"
	"fmt"
	"net/http"
	"plugin"

	"github.com/stokefn/stoke/runtimes/go/host"
)

func main() { host.Main(load) }

func load(request host.LoadRequest) (http.Handler, error) {
	opened, err := plugin.Open(request.Filepath)
	if err != nil {
		return nil, fmt.Errorf("the plugin does not match this machine (%w); build it here with no flags but -buildmode=plugin and -trimpath, or deploy its source", err)
	}
	name := cmp.Or(request.FunctionName, host.DefaultEntry)
	symbol, err := opened.Lookup(name)
	if err != nil {
		return nil, fmt.Errorf("the plugin exports no %s; name its handler with --entrypoint", name)
	}
	return host.Adapt(name, symbol)
}
