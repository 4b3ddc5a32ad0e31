//go:build !amd64 && !arm64

package sandbox

import "errors"

// InstallInit does nothing on this architecture, which therefore has no namespaces.
func InstallInit(string) error { return nil }

func hasSeccomp() bool { return false }

func (*Spec) restrictCalls() error { return errors.ErrUnsupported }

func (*Spec) filter() []byte { return nil }

func newFirewallFilter() *firewallFilter { return nil }

func (*Spec) installFirewall() error { return errors.ErrUnsupported }
