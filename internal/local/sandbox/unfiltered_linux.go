//go:build !amd64 && !arm64

package sandbox

import "errors"

func hasSeccomp() bool { return false }

func (*Spec) restrictCalls() error { return errors.ErrUnsupported }

func (*Spec) filter() ([]byte, error) { return nil, errors.ErrUnsupported }
