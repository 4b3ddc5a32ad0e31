//go:build !linux

package sandbox

import (
	"context"
	"errors"
	"os"
)

// Copy returns nothing on this system.
func (Spec) Copy(string, map[string]string) Walls { return Walls{} }

// ForkVariable returns nothing on this system.
func ForkVariable() string { return "" }

// A Reporter cannot be made on this system.
type Reporter struct{ File *os.File }

// NewReporter fails.
func NewReporter() (*Reporter, error) { return nil, errors.ErrUnsupported }

// Await returns an empty report.
func (*Reporter) Await(context.Context) Report { return Report{} }

// Close does nothing.
func (*Reporter) Close() {}

// InstallInit does nothing on this system.
func InstallInit(string) error { return nil }

// Offered returns no layer.
func Offered() Layers { return Layers{} }
