//go:build unix

package command

import (
	"encoding/json"
	"net"
	"os"

	"github.com/stokefn/stoke/runtimes"
)

// announcement is kept open, because `stoke dev` forgets an announcement whose connection has closed.
var announcement net.Conn

// announceNoDebugger tells `stoke dev --inspect`, if it is waiting for this instance's debugger, that there is none.
func announceNoDebugger() {
	address := os.Getenv(runtimes.InspectVariable)
	if address == "" {
		return
	}
	var err error
	announcement, err = net.Dial("tcp", address)
	if err != nil {
		return
	}
	_ = json.NewEncoder(announcement).Encode(map[string]string{
		"instance": os.Getenv("STOKE_INSTANCE"),
		"error":    "it runs as a command, which has no debugger; name its script with --entrypoint",
	})
}
