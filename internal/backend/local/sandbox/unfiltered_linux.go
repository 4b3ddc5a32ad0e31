//go:build !amd64 && !arm64

package sandbox

import "errors"

// InstallInit does nothing, because there is no init program for this architecture.
// Sandboxes therefore cannot use namespaces here.
func InstallInit(string) error { return nil }

func hasSeccomp() bool { return false }

func (*Spec) applySeccomp() error { return errors.ErrUnsupported }

func (*Spec) seccompFilter() []byte { return nil }

func newFirewallFilter() *firewallFilter { return nil }

func (*Spec) installFirewall() error { return errors.ErrUnsupported }
