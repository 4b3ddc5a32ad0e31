package codebase

import (
	"context"
	"fmt"
	"os/exec"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"
)

// An Interpreter is an installed Node.js or Python.
type Interpreter struct {
	// Path is empty for the interpreter that runs functions by default.
	Path    string `json:",omitempty"`
	Version string
}

// ProbeVersion runs an interpreter to learn its version. It returns "" if the interpreter does not run.
func ProbeVersion(ctx context.Context, path string) string {
	output, _ := exec.CommandContext(ctx, path, "--version").Output()
	return versionNumber.FindString(string(output))
}

// An InterpreterChoice is the result of [VersionRules.Choose].
type InterpreterChoice struct {
	Interpreter
	// Unmet is the error for a requirement that no interpreter meets. Interpreter is then the best that there is.
	Unmet error
	// Warning says which preference is not met, or which rule could not be understood.
	Warning string
}

// maxRuleLength limits the text that is parsed as a range of versions.
const maxRuleLength = 200

// Choose returns the interpreter that fits the rules best. It prefers the default interpreter, and then the newest.
//
// findOthers is called only if the default interpreter does not fit. builtWith is the version that built the code, or "".
// That version is preferred to the pinned version, because compiled dependencies work only with it.
func (r VersionRules) Choose(defaultVersion string, findOthers func() []Interpreter, builtWith string) InterpreterChoice {
	var choice InterpreterChoice
	required := r.Required.Range
	if _, err := parseRange(required); err != nil {
		choice.Warning = fmt.Sprintf("%s asks for %s %.50q, which is not a range of versions", r.Required.Source, r.Language, r.Required.Text)
		required = ""
	}
	// Each range narrows the candidates, unless it would leave none.
	ranges := []string{required, r.releaseLine(builtWith), r.Pinned.Range, r.releaseLine(r.Pinned.Range)}
	installed := []Interpreter{{Version: defaultVersion}}
	if slices.ContainsFunc(ranges, func(text string) bool { return !fits(defaultVersion, text) }) {
		installed = append(installed, newestFirst(findOthers())...)
	}
	candidates := installed
	for _, text := range ranges {
		fitting := slices.DeleteFunc(slices.Clone(candidates), func(each Interpreter) bool { return !fits(each.Version, text) })
		if len(fitting) > 0 {
			candidates = fitting
		}
	}
	choice.Interpreter = candidates[0]

	if !fits(choice.Version, required) {
		choice.Unmet = fmt.Errorf("%s requires %s %s, and the server has %s; install a version that fits and restart the server, or change the requirement",
			r.Required.Source, r.Language, r.Required.Text, listVersions(installed))
	} else if !fits(choice.Version, r.Pinned.Range) {
		choice.Warning = fmt.Sprintf("%s pins %s %.50s, but the code runs on %s", r.Pinned.Source, r.Language, r.Pinned.Text, choice.Version)
	}
	return choice
}

// releaseLine returns the part of a version that compiled dependencies must agree on: 22 for Node.js 22.1.0, and 3.12 for Python 3.12.1.
func (r VersionRules) releaseLine(version string) string {
	parts := strings.Split(version, ".")
	significant := 1
	if r.Language == "Python" {
		significant = 2
	}
	return strings.Join(parts[:min(significant, len(parts))], ".")
}

func parseRange(text string) (*semver.Constraints, error) {
	if len(text) > maxRuleLength {
		return nil, ErrTooLarge
	}
	if text == "" {
		text = "*"
	}
	return semver.NewConstraint(text)
}

func fits(version, versionRange string) bool {
	constraints, rangeErr := parseRange(versionRange)
	parsed, versionErr := semver.NewVersion(version)
	return rangeErr == nil && versionErr == nil && constraints.Check(parsed)
}

// newestFirst sorts interpreters by version, and leaves out those whose version is unknown.
func newestFirst(interpreters []Interpreter) []Interpreter {
	known := slices.DeleteFunc(slices.Clone(interpreters), func(each Interpreter) bool { return !fits(each.Version, "") })
	slices.SortStableFunc(known, func(a, b Interpreter) int { return semver.MustParse(b.Version).Compare(semver.MustParse(a.Version)) })
	return known
}

func listVersions(interpreters []Interpreter) string {
	var versions []string
	for _, each := range interpreters {
		if !slices.Contains(versions, each.Version) {
			versions = append(versions, each.Version)
		}
	}
	return strings.Join(versions, ", ")
}
