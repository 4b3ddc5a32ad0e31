package debugger

import (
	"cmp"
	"net"
	"strconv"
	"strings"

	"github.com/stokefn/stoke/internal/project"
)

// DefaultAddress is the value of an --inspect that names no address. It stands for loopback, and each language's usual port.
const DefaultAddress = "default"

const (
	loopback = "127.0.0.1"
	// anyPort lets the system choose a free port for each function.
	anyPort = 0
)

// A firstAddress is where the first function's debugger listens. Later functions get the following ports.
type firstAddress struct {
	host string
	// port is nil if each language has its usual port.
	port *int
}

func (a firstAddress) portOr(usualPort int) int {
	if a.port == nil {
		return usualPort
	}
	return *a.port
}

// parseAddress parses the value of --inspect. A missing host means loopback, even in the form :PORT.
func parseAddress(value string) (firstAddress, error) {
	if value == DefaultAddress {
		return firstAddress{host: loopback}, nil
	}
	invalid := project.Usagef("--inspect takes a PORT or a HOST:PORT, such as 9229 or 127.0.0.1:9229, and not %q", value)
	if !strings.Contains(value, ":") {
		value = ":" + value
	}
	host, portText, err := net.SplitHostPort(value)
	if err != nil {
		return firstAddress{}, invalid
	}
	port, err := strconv.ParseUint(portText, 10, 16)
	if err != nil {
		return firstAddress{}, invalid
	}
	return firstAddress{host: cmp.Or(host, loopback), port: new(int(port))}, nil
}
