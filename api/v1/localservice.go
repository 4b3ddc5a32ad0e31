package v1

import (
	"errors"
	"net"
	"regexp"
	"strconv"
	"strings"
)

// LocalService is the address of a service on the server's own machine or at a link-local address, written as PORT
// or HOST:PORT.
type LocalService string

var localHostPattern = regexp.MustCompile(`^[a-z0-9._:-]*$`)

// Split returns the service's host and port. An empty host means any address of the server's machine.
func (s LocalService) Split() (host string, port uint16, err error) {
	text := strings.ToLower(strings.TrimSpace(string(s)))
	if !strings.Contains(text, ":") {
		text = ":" + text
	}
	host, digits, _ := net.SplitHostPort(text) // On an error digits is empty, so ParseUint fails below.
	number, err := strconv.ParseUint(digits, 10, 16)
	if err != nil || number == 0 || !localHostPattern.MatchString(host) {
		return "", 0, errors.New("must be PORT or HOST:PORT, such as 5432 or localhost:5432")
	}
	return host, uint16(number), nil
}
