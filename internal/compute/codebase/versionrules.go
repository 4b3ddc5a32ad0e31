package codebase

import (
	"cmp"
	"regexp"
	"strings"
)

// This file reads which version of an interpreter a project asks for.

// A VersionRule is one statement about an interpreter's version.
type VersionRule struct {
	// Source says where the rule is written, and Text is the rule as it is written there.
	Source, Text string
	// Range is the rule in npm's syntax for ranges of versions.
	Range string
}

// VersionRules are a project's statements about its interpreter. A rule that the project does not state is empty.
type VersionRules struct {
	// Language is the interpreter's name, for messages.
	Language string
	// Required must be met. Pinned is only a preference.
	Required, Pinned VersionRule
}

// IsEmpty reports whether any interpreter will do.
func (r VersionRules) IsEmpty() bool { return r.Required.Range == "" && r.Pinned.Range == "" }

var ruleReaders = map[string]func(dir string) (VersionRules, error){"node": readNodeRules, "python": readPythonRules}

// ReadVersionRules returns what the project in dir says about a runtime's interpreter.
// A rule that dir does not state comes from the nearest directory above it that does, up to top.
func ReadVersionRules(runtime, dir, top string) (VersionRules, error) {
	var rules VersionRules
	read := ruleReaders[runtime]
	if read == nil {
		return rules, nil
	}
	for _, ancestor := range Ancestors(dir, top) {
		stated, err := read(ancestor)
		if err != nil {
			return rules, err
		}
		rules.Language = stated.Language
		rules.Required = cmp.Or(rules.Required, stated.Required)
		rules.Pinned = cmp.Or(rules.Pinned, stated.Pinned)
	}
	return rules, nil
}

// A ruleLocation is a file that may hold a rule, and a pattern whose first group captures the rule.
type ruleLocation struct {
	file    string
	pattern *regexp.Regexp
}

// findRule returns the first rule that one of the locations holds, with toRange applied to its text.
func findRule(dir string, toRange func(string) string, locations ...ruleLocation) (VersionRule, error) {
	for _, location := range locations {
		text, err := ReadText(dir, location.file)
		if err != nil {
			return VersionRule{}, err
		}
		if match := location.pattern.FindStringSubmatch(text); match != nil {
			return VersionRule{Source: location.file, Text: match[1], Range: toRange(match[1])}, nil
		}
	}
	return VersionRule{}, nil
}

// firstWord matches the first word of a file that is not in a comment.
var firstWord = regexp.MustCompile(`(?m)^[ \t]*([^#\s]\S*)`)

// nodeLTSNames gives the major version for each name of a Node.js release with long-term support.
var nodeLTSNames = map[string]string{
	"lts/erbium": "12", "lts/fermium": "14", "lts/gallium": "16", "lts/hydrogen": "18", "lts/iron": "20", "lts/jod": "22", "lts/krypton": "24",
}

var versionNumber = regexp.MustCompile(`\d+(?:\.\d+){0,2}`)

func readNodeRules(dir string) (VersionRules, error) {
	rules := VersionRules{Language: "Node.js"}
	pkg, err := ReadNodePackage(dir)
	if err != nil {
		return rules, err
	}
	if required := strings.TrimSpace(pkg.Engines["node"]); required != "" {
		rules.Required = VersionRule{Source: "package.json", Text: required, Range: required}
	}
	// Names such as "node" and "lts/*" pin no version, so their range is empty.
	toRange := func(text string) string {
		return cmp.Or(nodeLTSNames[strings.ToLower(text)], versionNumber.FindString(text))
	}
	rules.Pinned, err = findRule(dir, toRange, ruleLocation{".nvmrc", firstWord}, ruleLocation{".node-version", firstWord})
	return rules, err
}

// These patterns stand in for a TOML parser, which the server must not run on a user's file.
var (
	requiresPython = regexp.MustCompile(`(?m)^\s*requires-python\s*=\s*["']([^"'\n]+)`)
	poetryPython   = regexp.MustCompile(`(?m)^\[tool\.poetry\.dependencies\].*\n(?:(?:[^\[\n].*)?\n)*?\s*python\s*=\s*["']([^"'\n]+)`)
	pipfilePython  = regexp.MustCompile(`(?m)^\s*python_(?:full_)?version\s*=\s*["']([^"'\n]+)`)
)

func readPythonRules(dir string) (rules VersionRules, err error) {
	rules.Language = "Python"
	rules.Required, err = findRule(dir, pythonRange, ruleLocation{"pyproject.toml", requiresPython}, ruleLocation{"pyproject.toml", poetryPython})
	if err != nil {
		return rules, err
	}
	rules.Pinned, err = findRule(dir, versionNumber.FindString,
		ruleLocation{".python-version", firstWord}, ruleLocation{"runtime.txt", firstWord}, ruleLocation{"Pipfile", pipfilePython})
	return rules, err
}

// pythonClause matches one comparison in a Python version specifier. It drops a suffix such as rc1.
var pythonClause = regexp.MustCompile(`(~=|===?|!=|<=|>=|<|>)\s*(\d+(?:\.\d+){0,2})(\.\*)?(?:\.?[a-z]+\d*)?`)

// pythonRange converts a Python version specifier to npm's syntax. Poetry's ^ and ~ already mean the same in both.
func pythonRange(specifier string) string {
	return pythonClause.ReplaceAllStringFunc(specifier, func(clause string) string {
		match := pythonClause.FindStringSubmatch(clause)
		operator, version, wildcard := match[1], match[2], match[3]
		if operator == "~=" {
			fixedPart := version[:max(0, strings.LastIndex(version, "."))]
			return ">=" + version + ", " + fixedPart + ".x"
		}
		if strings.HasPrefix(operator, "==") {
			operator = "="
		}
		if wildcard != "" {
			return operator + version + ".x"
		}
		// To Python, 3.10 means 3.10.0. To npm, it means every 3.10.
		return operator + version + strings.Repeat(".0", 2-strings.Count(version, "."))
	})
}
