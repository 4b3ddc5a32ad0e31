package sandbox

import "testing"

func TestLandlockScopesAreUnusedUntilTheirErratumIsFixed(t *testing.T) {
	kernels := []struct{ version, fixedErrata, want int }{
		{4, 0, 4},
		{6, 0, 5},
		{6, 1, 5},
		{6, 3, 6},
		{7, 7, 7},
	}
	for _, kernel := range kernels {
		if got := usableLandlockVersion(kernel.version, kernel.fixedErrata); got != kernel.want {
			t.Errorf("%+v: got %d", kernel, got)
		}
	}
}
