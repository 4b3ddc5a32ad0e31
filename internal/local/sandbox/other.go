//go:build !linux

package sandbox

import "errors"

// Copy fails on this system.
func (Spec) Copy(string, map[string]string) (Walls, error) { return Walls{}, errors.ErrUnsupported }

// Offered returns no layer.
func Offered() Layers { return Layers{} }
