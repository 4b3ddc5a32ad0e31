package runtimes

// A MemorySetting is the environment variable that tells a runtime's garbage collector about the memory limit.
// A collector that does not know the limit lets garbage grow until the kernel kills the process.
type MemorySetting struct {
	Variable string
	// Value returns the variable's value for a limit in bytes.
	Value func(limit int64) string
	// AtStart is set if the runtime reads the variable at start-up, before it loads a function.
	// Value then returns a list of options, to which the user's own options are appended.
	AtStart bool
	// Exhausted is the text that the runtime prints before it exits for lack of memory.
	Exhausted string
}

// Apply adds the setting for a limit to a process's variables. A value that the user has set takes precedence.
func (s *MemorySetting) Apply(variables map[string]string, limit int64) {
	usersValue := variables[s.Variable]
	switch {
	case usersValue == "":
		variables[s.Variable] = s.Value(limit)
	case s.AtStart:
		variables[s.Variable] = s.Value(limit) + " " + usersValue
	}
}
