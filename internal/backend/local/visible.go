package local

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// This file chooses which of the machine's paths a sandbox can read.

// systemPathPatterns match the machine's programs and libraries, and the parts of /etc that programs and libraries need.
// The remainder of /etc is left out, because it may hold secrets that the server's user can read.
var systemPathPatterns = []string{
	"/usr", "/bin", "/sbin", "/lib*", "/nix/store", "/home/linuxbrew/.linuxbrew",
	"/etc/alternatives", "/etc/ld.so.cache", "/etc/ld-musl-*", "/etc/localtime", "/etc/timezone", "/etc/os-release",
	"/etc/nsswitch.conf", "/etc/host.conf", "/etc/gai.conf", "/etc/services", "/etc/protocols",
	"/etc/ssl/certs", "/etc/ssl/cert.pem", "/etc/ssl/openssl.cnf", "/etc/ca-certificates", "/etc/crypto-policies",
	"/etc/pki/tls/certs", "/etc/pki/tls/cert.pem", "/etc/pki/tls/openssl.cnf", "/etc/pki/ca-trust",
	"/etc/mime.types", "/etc/fonts", "/etc/python3*", "/etc/java-*",
}

// resolverPaths are the paths that a sandbox without namespaces needs for DNS, because it cannot be given a resolverCopy.
// They are resolv.conf itself, and the directories in which network managers replace the file that resolv.conf links to.
var resolverPaths = []string{resolverPath, "/run/systemd/resolve", "/run/resolvconf"}

// interpreterParts are the paths that an interpreter needs below its installation prefix.
// The whole prefix is not made visible, because the prefix may be a home directory.
var interpreterParts = []string{
	"bin", "lib", "lib64", "libexec", "pyvenv.cfg", "share/zoneinfo", "share/icu",
	"ssl/cacert.pem", "ssl/cert.pem", "ssl/certs", "ssl/openssl.cnf",
}

// pathVariables names the inherited environment variables whose values are paths that a sandbox must be able to read.
var pathVariables = []string{"LD_LIBRARY_PATH", "SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS", "NODE_PATH"}

// visiblePaths returns the machine's paths that a sandbox can read: the system's paths,
// the operator's --sandbox-read paths, and the paths that the sandbox's program needs. Hidden paths are left out.
func (d *Driver) visiblePaths(needed []string) []string {
	if !d.layers.Namespaces {
		needed = slices.Concat(needed, resolverPaths)
	}
	return selectVisible(slices.Concat(systemPaths(), d.opts.Readable, needed), d.hiddenPaths)
}

// systemPaths returns the paths that match systemPathPatterns, and the paths that pathVariables name.
func systemPaths() (paths []string) {
	for _, pattern := range systemPathPatterns {
		matches, _ := filepath.Glob(pattern) // Glob fails only for a malformed pattern.
		paths = append(paths, matches...)
	}
	for _, name := range pathVariables {
		paths = append(paths, filepath.SplitList(os.Getenv(name))...)
	}
	return paths
}

// neededPaths returns the paths that an interpreter needs in order to run, wherever it is installed.
func (i interpreter) neededPaths() []string {
	paths := append([]string{i.path}, i.libraries...)
	for _, program := range []string{i.path, realPath(i.path)} {
		prefix := filepath.Join(program, "..", "..") // The program is at PREFIX/bin/NAME.
		for _, part := range interpreterParts {
			paths = append(paths, filepath.Join(prefix, part))
		}
	}
	return paths
}

// selectVisible returns the paths to make visible so that a sandbox can read the wanted paths, but no hidden path.
//
// A wanted path is returned together with the targets of its symbolic links.
// A wanted directory that contains a hidden path is replaced by its other entries.
// A path below a home directory or /tmp can be visible, but the whole of such a directory cannot.
// The result is sorted, and no path in it contains another.
func selectVisible(wanted, hidden []string) []string {
	home, _ := os.UserHomeDir()
	homesDir := realPath("/home")
	selector := pathSelector{
		homesDir:   homesDir,
		neverWhole: []string{"", "/", "/root", realPath("/tmp"), homesDir, realPath(home)},
		hidden:     resolveHidden(hidden),
	}
	for _, path := range wanted {
		selector.add(path)
	}
	return outermostPaths(selector.selected)
}

// A pathSelector collects the paths for selectVisible. Apart from selected, its paths have no symbolic links.
type pathSelector struct {
	// homesDir is the real path of /home.
	homesDir string
	// neverWhole lists directories that are never visible as a whole, though a path below them can be.
	// It includes the empty string, which realPath returns for a path that does not exist.
	neverWhole []string
	// hidden lists paths of which no part may be visible.
	hidden   []string
	selected []string
}

// add selects as much of a wanted path as can be visible.
func (s *pathSelector) add(path string) {
	target := realPath(path)
	if s.isForbidden(target) {
		return
	}
	if !s.containsProtected(target) {
		s.selected = append(s.selected, linkChain(filepath.Clean(path))...)
		s.selected = append(s.selected, target)
		return
	}

	entries, _ := os.ReadDir(path) // If the directory cannot be listed, none of it is visible.
	for _, entry := range entries {
		child := filepath.Join(path, entry.Name())
		// An entry may be a symbolic link to anywhere. It is added only if it stays inside the directory.
		if containsPath(target, filepath.Dir(realPath(child))) {
			s.add(child)
		}
	}
}

// isForbidden reports whether a request to make a real path visible must be ignored.
func (s *pathSelector) isForbidden(target string) bool {
	isHomeDir := filepath.Dir(target) == s.homesDir
	isProcOrDev := containsPath("/proc", target) || containsPath("/dev", target)
	isHidden := slices.ContainsFunc(s.hidden, func(hidden string) bool { return containsPath(hidden, target) })
	return slices.Contains(s.neverWhole, target) || isHomeDir || isProcOrDev || isHidden
}

// containsProtected reports whether dir contains a hidden path, or a directory that must not be visible as a whole.
func (s *pathSelector) containsProtected(dir string) bool {
	isInDir := func(path string) bool { return containsPath(dir, path) }
	return slices.ContainsFunc(s.hidden, isInDir) || slices.ContainsFunc(s.neverWhole, isInDir)
}

// outermostPaths returns paths sorted, without duplicates, and without any path that is below another of the paths.
func outermostPaths(paths []string) []string {
	slices.Sort(paths)
	paths = slices.Compact(paths)
	all := slices.Clone(paths)
	return slices.DeleteFunc(paths, func(path string) bool {
		return slices.ContainsFunc(all, func(other string) bool { return other != path && containsPath(other, path) })
	})
}

// resolveHidden returns the real paths that must be hidden in order to hide the given paths.
//
// For a symbolic link to a file, it returns the whole directory of the link's target.
// Each renewal of a TLS key points such a link at a new file in that directory.
func resolveHidden(hidden []string) (targets []string) {
	for _, path := range hidden {
		target := cmp.Or(realPath(path), path)
		info, err := os.Stat(path)
		isLinkToFile := err == nil && !info.IsDir() && len(linkChain(path)) > 1
		if isLinkToFile {
			target = filepath.Dir(target)
		}
		targets = append(targets, target)
	}
	return targets
}

// realPath returns path with all symbolic links resolved. It returns an empty string if path is relative or does not exist.
func realPath(path string) string {
	if !filepath.IsAbs(path) {
		return ""
	}
	path, _ = filepath.EvalSymlinks(path)
	return path
}

// linkChain returns path and, if path is a symbolic link, each successive target up to the first that is not a link.
func linkChain(path string) []string {
	if target := followLink(path); target != "" {
		return append([]string{path}, linkChain(target)...)
	}
	return []string{path}
}

// followLink follows one symbolic link, and returns its target as an absolute path. It returns "" if path is not a symbolic link.
func followLink(path string) string {
	target, err := os.Readlink(path)
	if err != nil {
		return ""
	}
	if !filepath.IsAbs(target) {
		target = filepath.Join(realPath(filepath.Dir(path)), target)
	}
	return filepath.Clean(target)
}

// containsPath reports whether path is dir itself or is below dir. It compares the paths as text.
func containsPath(dir, path string) bool {
	return path == dir || strings.HasPrefix(path, strings.TrimSuffix(dir, "/")+"/")
}
