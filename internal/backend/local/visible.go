package local

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/stokefn/stoke/internal/backend/local/sandbox"
)

// This file chooses which of the machine's paths a sandbox shows.

// system is programs, libraries, and as much of /etc as those need. The rest of /etc
// may hold secrets that the server's user can read.
var system = []string{
	"/usr", "/bin", "/sbin", "/lib*", "/nix/store", "/home/linuxbrew/.linuxbrew",
	"/etc/alternatives", "/etc/ld.so.cache", "/etc/ld-musl-*", "/etc/localtime", "/etc/timezone", "/etc/os-release",
	"/etc/nsswitch.conf", "/etc/host.conf", "/etc/gai.conf", "/etc/services", "/etc/protocols",
	"/etc/ssl/certs", "/etc/ssl/cert.pem", "/etc/ssl/openssl.cnf", "/etc/ca-certificates", "/etc/crypto-policies",
	"/etc/pki/tls/certs", "/etc/pki/tls/cert.pem", "/etc/pki/tls/openssl.cnf", "/etc/pki/ca-trust",
	"/etc/mime.types", "/etc/fonts", "/etc/python3*", "/etc/java-*",
}

// resolverPaths are what a sandbox without namespaces reads in place of a resolverCopy: the file, and where it is replaced when the network changes.
var resolverPaths = []string{resolverPath, "/run/systemd/resolve", "/run/resolvconf"}

// installed are the parts of an interpreter's prefix that it needs. The prefix itself
// may be a home directory.
var installed = []string{
	"bin", "lib", "lib64", "libexec", "pyvenv.cfg", "share/zoneinfo", "share/icu",
	"ssl/cacert.pem", "ssl/cert.pem", "ssl/certs", "ssl/openssl.cnf",
}

// pathVariables are those of the inherited variables that name what to read.
var pathVariables = []string{"LD_LIBRARY_PATH", "SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS", "NODE_PATH"}

// machinePaths returns what every sandbox shows, apart from interpreters.
func machinePaths() (paths []string) {
	for _, pattern := range system {
		found, _ := filepath.Glob(pattern) // the patterns are well formed
		paths = append(paths, found...)
	}
	for _, name := range pathVariables {
		paths = append(paths, filepath.SplitList(os.Getenv(name))...)
	}
	return paths
}

// paths returns what an interpreter needs, wherever it is installed.
func (i interpreter) paths() []string {
	paths := append([]string{i.path}, i.libraries...)
	for _, program := range []string{i.path, resolved(i.path)} {
		for _, part := range installed {
			paths = append(paths, filepath.Join(program, "..", "..", part))
		}
	}
	return paths
}

// resolved returns a path without its links, or nothing if it does not exist.
func resolved(path string) string {
	if !filepath.IsAbs(path) {
		return ""
	}
	path, _ = filepath.EvalSymlinks(path)
	return path
}

// hops returns a path, and each that its chain of links goes through.
func hops(path string) []string {
	if next, isLink := sandbox.Follow(path); isLink {
		return append([]string{path}, hops(next)...)
	}
	return []string{path}
}

// targetsOf returns where hidden paths lead now. A link is turned to a new file at each
// renewal of a key, so all of the directory that it leads into is hidden.
func targetsOf(hidden []string) (targets []string) {
	for _, path := range hidden {
		target := cmp.Or(resolved(path), path)
		if info, err := os.Stat(path); err == nil && !info.IsDir() && len(hops(path)) > 1 {
			target = filepath.Dir(target)
		}
		targets = append(targets, target)
	}
	return targets
}

func contains(dir, path string) bool {
	return path == dir || strings.HasPrefix(path, strings.TrimSuffix(dir, "/")+"/")
}

// showable returns paths that cover those wanted, by their own names and their links'
// targets, and nothing of the hidden. A directory with something hidden in it gives way to
// the rest of its entries. Parts of a home directory or of /tmp may be shown, but not the whole.
func showable(wanted, hidden []string) []string {
	home, _ := os.UserHomeDir()
	neverWhole := []string{"", "/", "/root", resolved("/tmp"), resolved("/home"), resolved(home)}
	hidden = targetsOf(hidden)
	var shown []string
	var add func(path string)
	add = func(path string) {
		target := resolved(path)
		switch {
		case slices.Contains(neverWhole, target), filepath.Dir(target) == resolved("/home"), contains("/proc", target), contains("/dev", target):
		case slices.ContainsFunc(hidden, func(h string) bool { return contains(h, target) }):
		case slices.ContainsFunc(slices.Concat(hidden, neverWhole), func(h string) bool { return contains(target, h) }):
			entries, _ := os.ReadDir(path) // what cannot be listed is not shown
			for _, entry := range entries {
				if child := filepath.Join(path, entry.Name()); contains(target, filepath.Dir(resolved(child))) { // a link may lead anywhere
					add(child)
				}
			}
		default:
			shown = append(append(shown, hops(filepath.Clean(path))...), target)
		}
	}
	for _, path := range wanted {
		add(path)
	}

	slices.Sort(shown)
	shown = slices.Compact(shown)
	all := slices.Clone(shown)
	return slices.DeleteFunc(shown, func(path string) bool {
		return slices.ContainsFunc(all, func(other string) bool { return other != path && contains(other, path) })
	})
}
