// Command stoke-agent is the runtime of the Go and binary images, and runs builds in builders' pods.
package main

import (
	"os"

	"github.com/stokefn/stoke/internal/compute/agent"
)

func main() { agent.Main(os.Args) }
