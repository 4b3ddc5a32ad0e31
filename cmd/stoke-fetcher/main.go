// Command stoke-fetcher runs beside the runtime in each of Stoke's pods.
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
