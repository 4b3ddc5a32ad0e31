package runtimes

import "fmt"

// A MemorySetting tells a garbage collector its process's memory limit, through a variable.
// A collector that is not told lets garbage grow until the kernel kills the process.
type MemorySetting struct {
	Variable string
	// Value returns the variable's value for a limit in bytes.
	Value func(limit int64) string
	// AtStart is set if the runtime reads the variable before it is given a function. Value is then a list of options.
	AtStart bool
	// Exhausted is what the runtime prints before it gives up for lack of memory.
	Exhausted string
}

var nodeMemory = &MemorySetting{Variable: "NODE_OPTIONS", Value: nodeHeapOptions, AtStart: true, Exhausted: "JavaScript heap out of memory"}

// nodeHeapOptions sizes V8's heap. The young generation takes three semi-spaces. What is left beside
// the two generations is for Node itself, and for buffers.
func nodeHeapOptions(limit int64) string {
	const nodeItself, leastOldSpace, mostSemiSpace = 16, 16, 16 // MiB
	mebibytes := limit >> 20
	semiSpace := min(max(mebibytes/32, 1), mostSemiSpace)
	oldSpace := max(mebibytes-mebibytes/8-3*semiSpace-nodeItself, leastOldSpace)
	return fmt.Sprintf("--max-old-space-size=%d --max-semi-space-size=%d", oldSpace, semiSpace)
}

var goMemory = &MemorySetting{Variable: "GOMEMLIMIT", Value: func(limit int64) string { return fmt.Sprint(limit - limit/8) }}

// Apply puts the setting for a limit among a process's variables. What the user has set there wins.
func (s *MemorySetting) Apply(variables map[string]string, limit int64) {
	switch own := variables[s.Variable]; {
	case own == "":
		variables[s.Variable] = s.Value(limit)
	case s.AtStart:
		variables[s.Variable] = s.Value(limit) + " " + own
	}
}
