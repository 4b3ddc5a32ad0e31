//go:build !cluster

package sandbox

import (
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/stokefn/stoke/internal/stoketest"
)

// ordinaryUID is the user ID and group ID of an unprivileged user, who owns only the files that a test creates for it.
const ordinaryUID = 4242

// A host describes the privileges that the server runs with.
type host struct {
	name   string
	isRoot bool
	// refusesNamespaces makes the kernel refuse every namespace that the server tries to create.
	refusesNamespaces bool
}

var hosts = []host{
	{name: "root", isRoot: true},
	{name: "an ordinary user"},
	{name: "an ordinary user who is refused namespaces", refusesNamespaces: true},
	{name: "root in a container", isRoot: true, refusesNamespaces: true},
}

// A hostSetup is a server's setup for one host, with a new home directory.
// That directory holds two private files, and a Python virtual environment with one library.
type hostSetup struct {
	stoketest.Setup
	home string
}

// prepare creates a home directory, and returns the setup that runs a server there with extra flags.
func (h host) prepare(t *testing.T, flags ...string) hostSetup {
	t.Helper()
	stoketest.Need(t, stoketest.Root, stoketest.Setpriv, stoketest.SystemPython)
	home, err := os.MkdirTemp("/var/tmp", "stoke-home-") // not in /tmp, which the sandbox replaces
	stoketest.Must(t, err)
	t.Cleanup(func() { stoketest.Must(t, os.RemoveAll(home)) })
	venv := filepath.Join(home, ".venv")
	program := filepath.Join(home, "stoke")
	id := ordinaryUID
	stoketest.Must(t, exec.Command("/usr/bin/python3", "-m", "venv", "--without-pip", venv).Run())
	libraries, _ := filepath.Glob(filepath.Join(venv, "lib", "*", "site-packages"))
	stoketest.Must(t, os.WriteFile(filepath.Join(libraries[0], "installed.py"), nil, 0o644))
	for _, name := range []string{"diary", "spare"} {
		stoketest.Must(t, os.WriteFile(filepath.Join(home, name), []byte("private"), 0o644))
	}
	// Reach the interpreter through a second symbolic link, as some installers arrange it.
	stoketest.Must(t, os.Remove(venv+"/bin/python3"))
	stoketest.Must(t, os.Symlink("/usr/bin/python3", home+"/python"))
	stoketest.Must(t, os.Symlink("../../python", venv+"/bin/python3"))
	if h.isRoot {
		id = 0
	}
	stoketest.Must(t, exec.Command("sh", "-c", `cp "$1" "$2" && chown -R "$3:$3" "$4"`, "sh", stoketest.ServerProgram(t), program, strconv.Itoa(id), home).Run())

	return hostSetup{home: home, Setup: stoketest.Setup{
		DataDir: filepath.Join(home, ".local", "stoke"),
		Flags:   flags,
		Env:     []string{"HOME=" + home, "PATH=" + venv + "/bin:/usr/bin:/bin:" + os.Getenv("PATH"), "DATABASE_PASSWORD=hunter2"},
		Prepare: func(cmd *exec.Cmd) { h.runAs(cmd, program, id) },
	}}
}

// runAs changes cmd to run program with the given user and group ID, and with the host's restrictions.
func (h host) runAs(cmd *exec.Cmd, program string, id int) {
	cmd.Path = program
	cmd.Dir = filepath.Dir(program)
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: uint32(id), Gid: uint32(id)}}
	if h.refusesNamespaces {
		// The limit is set inside a new user namespace, so the machine's limit does not change.
		const script = `echo 0 >/proc/sys/user/max_user_namespaces && exec setpriv --ambient-caps=-all --inh-caps=-all --bounding-set=-sys_admin "$@"`
		mapping := []syscall.SysProcIDMap{{ContainerID: id, HostID: id, Size: 1}}
		attributes := cmd.SysProcAttr
		attributes.Cloneflags = syscall.CLONE_NEWUSER
		attributes.UidMappings = mapping
		attributes.GidMappings = mapping
		attributes.GidMappingsEnableSetgroups = true
		attributes.AmbientCaps = []uintptr{unix.CAP_SYS_RESOURCE, unix.CAP_SETPCAP}
		cmd.Path = "/bin/sh"
		cmd.Args = append([]string{"sh", "-c", script, "sh", program}, cmd.Args[1:]...)
	}
}
