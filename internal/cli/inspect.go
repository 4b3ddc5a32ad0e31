package cli

import (
	"context"
	"net/netip"

	"github.com/spf13/cobra"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/cli/command"
	"github.com/stokefn/stoke/internal/project/debugger"
	"github.com/stokefn/stoke/internal/project/deploy"
)

// addInspectFlag adds --inspect to a command, and returns the flag's value.
func addInspectFlag(cmd *cobra.Command) *string {
	const usage = "let a Node.js or Python debugger attach at this `address`, which is PORT or HOST:PORT (9229 for Node.js, 5678 for Python)"
	value := cmd.Flags().String("inspect", "", usage)
	cmd.Flags().Lookup("inspect").NoOptDefVal = debugger.DefaultAddress
	return value
}

// prepareForDebugging makes a request deploy its function with a debugger. It has no effect if debuggers is nil.
func prepareForDebugging(request *deploy.Request, debuggers *debugger.Proxy) {
	edit := request.EditFunction
	request.EditFunction = func(fn *v1.Function) error {
		if err := edit(fn); err != nil {
			return err
		}
		debuggers.Prepare(fn)
		return nil
	}
}

// An inspector attaches debuggers to the functions of stoke dev, and tells the user their addresses.
type inspector struct {
	app *command.App
	// debuggers is nil without --inspect.
	debuggers *debugger.Proxy
	// printed holds the last address that was printed for each function.
	printed map[string]string
}

// attach points a function's debugger address at the version that was just deployed from source.
// A failure is only printed, because the function serves without a debugger too.
func (i *inspector) attach(ctx context.Context, name, source string) {
	if i.debuggers == nil {
		return
	}
	var address string
	fn, err := i.app.Client.Functions(i.app.Namespace).Get(ctx, name)
	if err == nil {
		address, err = i.debuggers.Attach(ctx, i.app.Client, fn, source)
	}
	if ctx.Err() != nil {
		return
	}
	if err != nil {
		i.app.PrintError(err)
		return
	}
	if previous, wasPrinted := i.printed[name]; wasPrinted && previous == address {
		return
	}
	if i.printed == nil {
		i.printed = map[string]string{}
	}
	i.printed[name] = address
	i.printAddress(name, address)
}

func (i *inspector) printAddress(name, address string) {
	if address == "" {
		i.app.Notef("%s has no debugger: --inspect works in the environments node and python.", name)
		return
	}
	i.app.Notef("Attach a debugger to %s at %s", name, address)
	if parsed, err := netip.ParseAddrPort(address); err == nil && !parsed.Addr().IsLoopback() {
		i.app.Notef("Warning: anyone who can connect to %s can run code as the function.", address)
	}
}
