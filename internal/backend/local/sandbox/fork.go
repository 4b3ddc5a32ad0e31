package sandbox

// A ForkPlan lists the steps by which a child of a fork server builds the sandbox that a [Spec] describes.
//
// The plan is sent as JSON to the Python runtime's sandbox.py. The field names of ForkPlan, and of
// the other types in this file, are the keys that sandbox.py reads.
type ForkPlan struct {
	// IDMaps and Files are pairs of a path and the content to write there.
	// IDMaps are written before Mounts are made, and Files afterwards. Each list is written in order.
	IDMaps, Files [][2]string
	// Mounts are the child's private filesystems. Remounts are applied after Files have been written.
	Mounts, Remounts []filesystem
	Hostname, Dir    string
	// Limits maps each RLIMIT_ resource number to its limit.
	Limits   map[int]int64
	UID, GID int
	Landlock *landlockRuleset
	// Filter is the seccomp program that refuses system calls. It is installed after Firewall.
	Filter   []byte
	Firewall *firewallFilter
	// Variables are the runtime's environment variables.
	Variables map[string]string
}

// A firewallFilter is the seccomp filter that passes socket calls to the server.
type firewallFilter struct {
	Program []byte
	// SystemCall is the number of seccomp(2), and Flags are the flags with which it installs Program.
	SystemCall, Flags uintptr
}

// A filesystem holds the arguments of one mount(2) call.
type filesystem struct {
	Type, Target, Options string
	Flags                 uintptr
}

// A landlockRuleset is a Landlock policy.
type landlockRuleset struct {
	// Handled and HandledNetwork are the file and network rights that are denied unless a rule grants them.
	Handled, HandledNetwork uint64
	// Scoped is the kinds of IPC that may not reach a process outside the sandbox.
	Scoped uint64
	Rules  []landlockRule
}

// A landlockRule grants access rights to a path and to everything below it.
type landlockRule struct {
	Path   string
	Access uint64
}
