//go:build !cluster

package test

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/stokefn/stoke/internal/stoketest"
)

// ordinary is a user and a group that own nothing but what a test gives them.
const ordinary = 4242

// A host is a way to run the server, in a home directory of its own.
type host struct {
	name string
	root bool
	// refusing has the kernel refuse the server every new namespace.
	refusing bool
}

var hosts = []host{
	{name: "root", root: true},
	{name: "an ordinary user"},
	{name: "an ordinary user who is refused namespaces", refusing: true},
	{name: "root in a container", root: true, refusing: true},
}

// A site is a host's home directory, in which Python is installed with a library.
type site struct {
	stoketest.Setup
	home string
}

func (h host) prepare(t *testing.T, flags ...string) site {
	t.Helper()
	stoketest.Need(t, stoketest.Root, stoketest.Setpriv, stoketest.SystemPython)
	home, err := os.MkdirTemp("/var/tmp", "stoke-home-") // a sandbox has a /tmp of its own
	stoketest.Must(t, err)
	t.Cleanup(func() { stoketest.Must(t, os.RemoveAll(home)) })
	venv, program, id := filepath.Join(home, ".venv"), filepath.Join(home, "stoke"), ordinary
	stoketest.Must(t, exec.Command("/usr/bin/python3", "-m", "venv", "--without-pip", venv).Run())
	libraries, _ := filepath.Glob(filepath.Join(venv, "lib", "*", "site-packages"))
	stoketest.Must(t, os.WriteFile(filepath.Join(libraries[0], "installed.py"), nil, 0o644))
	for _, name := range []string{"diary", "spare"} {
		stoketest.Must(t, os.WriteFile(filepath.Join(home, name), []byte("private"), 0o644))
	}
	// The way to the interpreter is through another link, as some installers leave it.
	stoketest.Must(t, errors.Join(os.Remove(venv+"/bin/python3"), os.Symlink("/usr/bin/python3", home+"/python"), os.Symlink("../../python", venv+"/bin/python3")))
	if h.root {
		id = 0
	}
	stoketest.Must(t, exec.Command("sh", "-c", `cp "$1" "$2" && chown -R "$3:$3" "$4"`, "sh", stoketest.ServerProgram(t), program, strconv.Itoa(id), home).Run())

	return site{home: home, Setup: stoketest.Setup{
		DataDir: filepath.Join(home, ".local", "stoke"), Flags: flags,
		Env:     []string{"HOME=" + home, "PATH=" + venv + "/bin:/usr/bin:/bin:" + os.Getenv("PATH"), "DATABASE_PASSWORD=hunter2"},
		Prepare: func(cmd *exec.Cmd) { h.adopt(cmd, program, id) },
	}}
}

func (h host) adopt(cmd *exec.Cmd, program string, id int) {
	cmd.Path, cmd.Dir = program, filepath.Dir(program)
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: uint32(id), Gid: uint32(id)}}
	if h.refusing {
		// The limit belongs to a user namespace, so the machine's stays as it is.
		const script = `echo 0 >/proc/sys/user/max_user_namespaces && exec setpriv --ambient-caps=-all --inh-caps=-all --bounding-set=-sys_admin "$@"`
		mapping := []syscall.SysProcIDMap{{ContainerID: id, HostID: id, Size: 1}}
		attributes := cmd.SysProcAttr
		attributes.Cloneflags, attributes.UidMappings, attributes.GidMappings, attributes.GidMappingsEnableSetgroups = syscall.CLONE_NEWUSER, mapping, mapping, true
		attributes.AmbientCaps = []uintptr{unix.CAP_SYS_RESOURCE, unix.CAP_SETPCAP}
		cmd.Path, cmd.Args = "/bin/sh", append([]string{"sh", "-c", script, "sh", program}, cmd.Args[1:]...)
	}
}
