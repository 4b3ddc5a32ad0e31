package sandbox_test

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stokefn/stoke/internal/stoketest"
)

func TestThePackageIsInitializedEarly(t *testing.T) {
	output, err := exec.Command("go", "list", "-deps", ".").Output()
	stoketest.Must(t, err)
	for _, late := range []string{"net", "path/filepath", "regexp"} {
		if slices.Contains(strings.Fields(string(output)), late) {
			t.Errorf("the package depends on %s, so the start of every sandbox waits while hundreds of packages are initialized", late)
		}
	}
}
