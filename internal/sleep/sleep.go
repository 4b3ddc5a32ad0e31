// Package sleep pauses work that may be cancelled meanwhile.
package sleep

import (
	"context"
	"time"
)

// For waits, unless ctx ends first.
func For(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}
