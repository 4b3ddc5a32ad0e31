package v1

import (
	"errors"
	"net"
	"regexp"
	"strconv"
	"strings"
)

// A LocalService is a service on the server's own machine or link, written as PORT or as HOST:PORT.
type LocalService string

var localHost = regexp.MustCompile(`^[a-z0-9._:-]*$`)

// Split returns the service's host and port. An empty host stands for every address of the machine.
func (s LocalService) Split() (host string, port uint16, err error) {
	text := strings.ToLower(strings.TrimSpace(string(s)))
	if !strings.Contains(text, ":") {
		text = ":" + text
	}
	host, digits, _ := net.SplitHostPort(text) // a failure leaves no digits
	number, err := strconv.ParseUint(digits, 10, 16)
	if err != nil || number == 0 || !localHost.MatchString(host) {
		return "", 0, errors.New("must be PORT or HOST:PORT, such as 5432 or localhost:5432")
	}
	return host, uint16(number), nil
}
