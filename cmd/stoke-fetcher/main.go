// Command stoke-fetcher is the sidecar container in each function pod on Kubernetes.
// It receives a function's code from the control process, and loads the code into the pod's runtime.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/stokefn/stoke/internal/compute/fetcher/sidecar"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := sidecar.Main(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "stoke-fetcher:", err)
		os.Exit(1)
	}
}
