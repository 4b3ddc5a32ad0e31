package debugger

import (
	"encoding/json"
	"maps"
	"slices"
)

// An adapterSetup holds the requests with which an editor has set up its session, so that they can be sent to another instance.
type adapterSetup struct {
	initialize, attach adapterMessage
	// breakpoints holds the last request for each source file, and for each other kind of breakpoint.
	breakpoints map[string]adapterMessage
	// isComplete is set once the editor has sent configurationDone.
	isComplete bool
}

// record keeps a request if it is part of the setup.
func (s *adapterSetup) record(request adapterMessage) {
	switch request.Command {
	case "initialize":
		s.initialize = request
	case "attach":
		s.attach = request
	case "configurationDone":
		s.isComplete = true
	case "setBreakpoints", "setFunctionBreakpoints", "setExceptionBreakpoints":
		var arguments struct{ Source struct{ Path string } }
		_ = json.Unmarshal(request.Arguments, &arguments) // The instance reports arguments that are not valid.
		if s.breakpoints == nil {
			s.breakpoints = map[string]adapterMessage{}
		}
		s.breakpoints[request.Command+" "+arguments.Source.Path] = request
	}
}

// configuration returns the requests to send once an instance has reported that it is initialized.
func (s *adapterSetup) configuration() []adapterMessage {
	requests := slices.Collect(maps.Values(s.breakpoints))
	return append(requests, adapterMessage{Type: "request", Command: "configurationDone"})
}

// translateRequest gives an attach request the mapping to the instance's code, in place of any mapping from the editor.
// debugpy then translates the paths in all other messages. Any other request is returned unchanged.
func (m pathMapping) translateRequest(request adapterMessage) adapterMessage {
	if request.Command != "attach" {
		return request
	}
	var arguments map[string]any
	_ = json.Unmarshal(request.Arguments, &arguments) // Arguments that are missing or not valid count as none.
	if arguments == nil {
		arguments = map[string]any{}
	}
	arguments["pathMappings"] = []map[string]string{{"localRoot": m.local, "remoteRoot": m.remote}}
	request.Arguments, _ = json.Marshal(arguments) // Encoding values that were just decoded cannot fail.
	return request
}
