package workflows

import (
	"testing"

	"github.com/stokefn/stoke/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
