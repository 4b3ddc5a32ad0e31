package reload

import (
	"errors"
	"fmt"
	"net"
	"os"
	"strconv"
)

// Sockets holds a server's listening sockets by name. A socket stays open here after its listener has been closed,
// so that new connections wait in the kernel until the next program accepts them. The zero value is ready to use.
type Sockets struct {
	byName map[string]*os.File
	// activated holds the sockets from systemd that have yet to get a name.
	activated []*os.File
	// isActivated is set if systemd has opened any of the sockets.
	isActivated bool
}

// OutliveProcess reports whether systemd holds sockets for the server, on which connections wait even while no server runs.
func (s *Sockets) OutliveProcess() bool { return s.isActivated }

// Listen returns a listener for the socket with a name. If the process has inherited no such socket, Listen opens a socket at address.
func (s *Sockets) Listen(name, address string) (*net.TCPListener, error) {
	if s.byName[name] == nil {
		file, err := openSocket(address)
		if err != nil {
			return nil, err
		}
		s.set(name, file)
	}
	return listenerFor(s.byName[name])
}

func (s *Sockets) set(name string, file *os.File) {
	if s.byName == nil {
		s.byName = map[string]*os.File{}
	}
	s.byName[name] = file
}

func openSocket(address string) (*os.File, error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, err
	}
	defer listener.Close()
	return listener.(*net.TCPListener).File()
}

// listenerFor returns a listener on a copy of a socket's descriptor.
func listenerFor(file *os.File) (*net.TCPListener, error) {
	listener, err := net.FileListener(file)
	if err != nil {
		return nil, err
	}
	tcp, isTCP := listener.(*net.TCPListener)
	if !isTCP {
		return nil, errors.Join(fmt.Errorf("%s is not a TCP socket", listener.Addr()), listener.Close())
	}
	return tcp, nil
}

// An Address is a socket's name, and the address that the socket has unless systemd supplies it.
type Address struct{ Name, Address string }

// NameActivated gives each socket from systemd one of the names in wanted. A socket gets the name that its unit gives in
// FileDescriptorName=, or else the name whose address has the socket's port. If only one socket is left, it gets the first name.
func (s *Sockets) NameActivated(wanted ...Address) error {
	var unnamed []*os.File
	var unnamedAddresses []net.Addr
	for _, file := range s.activated {
		listener, err := listenerFor(file)
		if err != nil {
			return fmt.Errorf("a socket from systemd: %w", err)
		}
		address := listener.Addr().(*net.TCPAddr)
		_ = listener.Close()
		name := chooseName(wanted, file.Name(), address.Port)
		switch {
		case name == "":
			unnamed = append(unnamed, file)
			unnamedAddresses = append(unnamedAddresses, address)
		case s.byName[name] != nil:
			return fmt.Errorf("systemd has passed a second socket for --%s, at %s; one socket such as ListenStream=%d serves both IPv4 and IPv6", name, address, address.Port)
		default:
			s.set(name, file)
		}
	}
	s.activated = nil
	if len(unnamed) == 1 && s.byName[wanted[0].Name] == nil {
		s.set(wanted[0].Name, unnamed[0])
	} else if len(unnamed) > 0 {
		return fmt.Errorf("systemd has passed sockets whose purpose is unknown, at %v; give each port to the flag that it is for, such as --%s",
			unnamedAddresses, wanted[0].Name)
	}
	return nil
}

// chooseName returns the name in wanted that a socket is for, or "".
func chooseName(wanted []Address, socketName string, socketPort int) string {
	var nameByPort string
	for _, candidate := range wanted {
		if candidate.Name == socketName {
			return candidate.Name
		}
		_, port, _ := net.SplitHostPort(candidate.Address)
		if port == strconv.Itoa(socketPort) && nameByPort == "" {
			nameByPort = candidate.Name
		}
	}
	return nameByPort
}

// Close lets go of the sockets. Each socket then refuses connections as soon as its listener is closed too.
func (s *Sockets) Close() {
	for _, file := range s.byName {
		_ = file.Close()
	}
	s.byName = nil
}
