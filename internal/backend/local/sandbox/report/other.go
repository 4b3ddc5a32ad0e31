//go:build !linux

package report

import (
	"context"
	"errors"
	"os"
)

// A Reporter receives a sandbox's [Report] on Linux. It cannot be created on this system.
type Reporter struct{ File *os.File }

// NewReporter returns [errors.ErrUnsupported], because only Linux has sandboxes.
func NewReporter() (*Reporter, error) { return nil, errors.ErrUnsupported }

// Await returns an empty report.
func (*Reporter) Await(context.Context) Report { return Report{} }

// Close does nothing.
func (*Reporter) Close() {}
