package runtimes

// InspectVariable is the environment variable that asks a runtime to open a debugger after it has loaded a function.
// Its value is the HOST:PORT to which the runtime announces that debugger, in one line of JSON.
// A runtime that cannot connect to the address opens no debugger, and fails to load the function.
const InspectVariable = "STOKE_INSPECT"

// A DebugProtocol is a protocol in which an editor talks to a runtime's debugger.
type DebugProtocol int

const (
	// InspectorProtocol is the Chrome DevTools Protocol, over a WebSocket.
	InspectorProtocol DebugProtocol = iota + 1
	// AdapterProtocol is the Debug Adapter Protocol, over TCP.
	AdapterProtocol
)

// A Debugger describes the debugger of a runtime.
type Debugger struct {
	Protocol DebugProtocol
	// Port is the port on which editors look for this debugger by default.
	Port int
}
