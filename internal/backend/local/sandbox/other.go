//go:build !linux

package sandbox

import (
	"context"
	"errors"
	"os"
)

// PlanFork returns an empty plan, because only Linux has sandboxes.
func (Spec) PlanFork(string, map[string]string) ForkPlan { return ForkPlan{} }

// CloneArguments returns an empty string, because only Linux has fork servers.
func CloneArguments() string { return "" }

// A Reporter receives a sandbox's [Report] on Linux. It cannot be created on this system.
type Reporter struct{ File *os.File }

// NewReporter returns [errors.ErrUnsupported], because only Linux has sandboxes.
func NewReporter() (*Reporter, error) { return nil, errors.ErrUnsupported }

// Await returns an empty report.
func (*Reporter) Await(context.Context) Report { return Report{} }

// Close does nothing.
func (*Reporter) Close() {}

// InstallInit does nothing, because only Linux sandboxes have an init program.
func InstallInit(string) error { return nil }

// SupportedLayers returns no layers, because only Linux has sandboxes.
func SupportedLayers() Layers { return Layers{} }
