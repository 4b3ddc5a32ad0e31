package launch

import (
	"fmt"
	"path"
	"strings"

	"github.com/stokefn/stoke/internal/compute/codebase"
	"github.com/stokefn/stoke/runtimes"
)

func (p *project) fromStaticFlag() (*Choice, error) {
	if p.Static == "" {
		return nil, nil
	}
	if !codebase.IsDir(p.dir, p.Static) {
		return nil, fmt.Errorf("the code has no directory %s, which --static names; give its path inside the deployed directory", p.Static)
	}
	return p.staticChoiceIn(p.Static)
}

func (p *project) fromIndexPage() (*Choice, error) {
	if !codebase.IsWebsite(p.dir) {
		return nil, nil
	}
	return p.staticChoiceIn(".")
}

func (p *project) staticChoiceIn(dir string) (*Choice, error) {
	if p.Fallback != "" && !p.hasFile(path.Join(dir, p.Fallback)) {
		return nil, fmt.Errorf("the code has no file %s, which --fallback names", path.Join(dir, p.Fallback))
	}
	return staticChoice(dir, p.Fallback), nil
}

func staticChoice(dir, fallback string) *Choice {
	description := "a static site"
	if path.Clean(dir) != "." {
		description += " from " + strings.TrimSuffix(dir, "/")
	}
	return &Choice{Plan: runtimes.Plan{Static: dir, Fallback: fallback}, Description: description}
}
