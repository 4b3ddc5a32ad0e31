// Command stoke is the Stoke serverless platform. This one program is both the server and its command-line client.
package main

import (
	"os"

	"github.com/stokefn/stoke/internal/cli"
)

func main() { os.Exit(cli.Main()) }
