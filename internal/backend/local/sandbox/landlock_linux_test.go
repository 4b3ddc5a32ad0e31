package sandbox

import "testing"

func TestLandlocksScopesAreLeftOutUntilTheirErratumIsMended(t *testing.T) {
	for _, kernel := range []struct{ version, errata, want int }{{4, 0, 4}, {6, 0, 5}, {6, 1, 5}, {6, 3, 6}, {7, 7, 7}} {
		if got := usableLandlock(kernel.version, kernel.errata); got != kernel.want {
			t.Errorf("%+v: got %d", kernel, got)
		}
	}
}
