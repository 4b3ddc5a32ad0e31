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

	"github.com/stokefn/stoke/runtimes/command"
	"github.com/stokefn/stoke/runtimes/go/host"
)

// loadGo serves a Go function. It starts the function's own func main, or else replaces the current process with
// the function's executable, or with a plugin host if the function is a plugin.
func loadGo(code *code) (http.Handler, error) {
	request := code.request
	if len(code.plan.Files) > 0 {
		request.Filepath = filepath.Join(request.Filepath, code.plan.Files[0])
		request.FunctionName = code.plan.Export
	}
	if code.plan.IsMain {
		return command.Start([]string{request.Filepath})
	}

	program, err := FindGoProgram(request.Filepath)
	if err != nil {
		return nil, err
	}
	request.Filepath = program.Path
	executable := program.Path
	if program.Plugin {
		// The plugin hosts are beside the agent.
		executable = filepath.Join(filepath.Dir(os.Args[0]), program.PluginHostName())
		if _, err := os.Stat(executable); err != nil {
			return nil, errors.New("the built-in Go image loads no plugins; deploy the source, or use the runtime image that the plugin was built for")
		}
	}
	return nil, execWithHandover(executable, request)
}

// execWithHandover replaces the current process with an executable, which inherits the listener and responds to the load request.
// It returns only if it fails.
func execWithHandover(executable string, request host.LoadRequest) error {
	listenerFD, err := dupForExec(request.Listener.(syscall.Conn))
	if err != nil {
		return err
	}
	connFD, err := dupForExec(request.Conn.(syscall.Conn))
	if err != nil {
		return err
	}
	handover, err := json.Marshal(host.Handover{LoadRequest: request, FD: connFD})
	if err != nil {
		return err
	}
	env := append(os.Environ(), fmt.Sprint(host.ListenVariable, "=", listenerFD), host.HandoverVariable+"="+string(handover))
	err = syscall.Exec(executable, []string{executable}, env)
	return fmt.Errorf("cannot run the function's executable (%w); if it was built for another machine, build it again with 'stoke pkg rebuild'", err)
}

// dupForExec returns a duplicate of a socket's file descriptor. Unlike the original, the duplicate stays open across exec.
func dupForExec(socket syscall.Conn) (fd int, err error) {
	raw, err := socket.SyscallConn()
	if err != nil {
		return 0, err
	}
	var dupErr error
	err = raw.Control(func(original uintptr) { fd, dupErr = syscall.Dup(int(original)) })
	return fd, errors.Join(err, dupErr)
}
