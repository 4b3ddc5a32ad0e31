//go:build !amd64 && !arm64

package sandbox

import "errors"

func hasSeccomp() bool { return false }

func (*Spec) applySeccomp() error { return errors.ErrUnsupported }

func (*Spec) seccompFilter() []byte { return nil }

func newFirewallFilter() *firewallFilter { return nil }

func (*Spec) installFirewall() error { return errors.ErrUnsupported }
