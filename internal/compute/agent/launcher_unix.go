//go:build unix

package agent

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"syscall"

	"github.com/stokefn/stoke/runtimes/go/host"
)

// launcher is the Go runtime while it waits in a pool. It loads a function by becoming its
// executable, which takes over the listener and answers the load. Plugins' hosts are in dir.
func launcher(dir string) host.Loader {
	return func(order host.Order) (http.Handler, error) {
		program, err := FindGoProgram(order.Filepath)
		if err != nil {
			return nil, err
		}
		path := program.Path
		if order.Filepath = path; program.Plugin {
			path = filepath.Join(dir, program.HostName())
			if _, err := os.Stat(path); err != nil {
				return nil, errors.New("the built-in Go image loads no plugins; deploy the source, or use the runtime image that the plugin was built for")
			}
		}

		// Its working directory is its code's, which is read-only, as in the other runtimes.
		if err := os.Chdir(filepath.Dir(program.Path)); err != nil {
			return nil, err
		}
		listener, listenerErr := inheritable(order.Listener.(syscall.Conn))
		conn, connErr := inheritable(order.Conn.(syscall.Conn))
		handover, err := json.Marshal(host.Handover{Order: order, FD: conn})
		if err := errors.Join(listenerErr, connErr, err); err != nil {
			return nil, err
		}
		env := append(os.Environ(), fmt.Sprint(host.ListenVariable, "=", listener), host.HandoverVariable+"="+string(handover))
		err = syscall.Exec(path, []string{path}, env)
		return nil, fmt.Errorf("cannot run the function's executable (%w); if it was built for another machine, build it again with 'stoke pkg rebuild'", err)
	}
}

func inheritable(socket syscall.Conn) (fd int, err error) {
	raw, err := socket.SyscallConn()
	if err != nil {
		return 0, err
	}
	var dupErr error
	err = raw.Control(func(own uintptr) { fd, dupErr = syscall.Dup(int(own)) })
	return fd, errors.Join(err, dupErr)
}
