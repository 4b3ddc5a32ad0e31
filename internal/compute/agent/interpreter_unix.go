//go:build unix

package agent

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/stokefn/stoke/internal/compute/codebase"
	"github.com/stokefn/stoke/runtimes"
)

// chooseInterpreter puts the interpreter that the project asks for first on PATH. It fails if the project requires a version that is missing.
func (b *build) chooseInterpreter(runtime *runtimes.Runtime) error {
	rules, err := codebase.ReadVersionRules(runtime.Name, b.workDir, b.topDir)
	if err != nil {
		return err
	}
	b.interpreterVersion = codebase.ProbeVersion(b.ctx, runtime.Tool)
	if rules.IsEmpty() {
		return nil
	}
	choice := rules.Choose(b.interpreterVersion, func() []codebase.Interpreter { return b.Target.OtherInterpreters }, "")
	if choice.Unmet != nil {
		return choice.Unmet
	}
	b.interpreterVersion = choice.Version
	b.record.Interpreter = choice.Version
	if choice.Path == "" {
		return nil
	}

	fmt.Fprintln(b.log, "using", rules.Language, choice.Version)
	// The interpreter's file may be named python3.12, in a directory whose python3 is another version.
	b.env["PATH"] = b.path("bin") + ":" + filepath.Dir(choice.Path) + ":" + b.env["PATH"]
	return os.Symlink(choice.Path, filepath.Join(b.path("bin"), runtime.Tool))
}
