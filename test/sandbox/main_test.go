//go:build !cluster

package sandbox

import (
	"testing"

	"github.com/stokefn/stoke/test/harness"
)

func TestMain(m *testing.M) { harness.MainWithoutRaceDetector(m) }
