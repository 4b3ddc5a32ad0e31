// Command stoke-agent runs in Kubernetes pods. In the go-env and binary-env images it is
// the runtime that loads functions. In builder pods it runs the builds.
package main

import (
	"os"

	"github.com/stokefn/stoke/internal/compute/agent"
)

func main() { agent.Main(os.Args) }
