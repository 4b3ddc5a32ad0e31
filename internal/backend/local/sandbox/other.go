//go:build !linux

package sandbox

// PlanFork returns an empty plan, because only Linux has sandboxes.
func (Spec) PlanFork(string, map[string]string) ForkPlan { return ForkPlan{} }

// CloneArguments returns an empty string, because only Linux has fork servers.
func CloneArguments(bool) string { return "" }

// SupportedLayers returns no layers, because only Linux has sandboxes.
func SupportedLayers() Layers { return Layers{} }
