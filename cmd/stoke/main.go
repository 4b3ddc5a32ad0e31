// Stoke runs functions. This one program is the server and its command line.
package main

import (
	"os"

	"github.com/stokefn/stoke/internal/cli"
)

func main() { os.Exit(cli.Main()) }
