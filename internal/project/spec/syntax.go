package spec

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"
	"sort"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

var errorPrefix = regexp.MustCompile(`^yaml: (line \d+: )?`)

// slips are causes that the parser's own words do not give away.
var slips = []struct {
	in     func(line []byte) bool
	advice string
}{
	{func(line []byte) bool { return !utf8.Valid(line) }, "save the file as UTF-8"},
	{regexp.MustCompile(`^ *\t\s*[^\s"{}[\]]`).Match, "indent YAML with spaces, not tabs"}, // JSON may have them
	{regexp.MustCompile("^```").Match, "remove the Markdown fence"},
	{regexp.MustCompile(`^\s*/[/*]`).Match, "a comment starts with #"},
	{regexp.MustCompile(`(^ *|[:-])\x{a0}`).Match, "replace the no-break space with a plain one"},
}

// syntaxError says where and why data does not parse. The parser gives no line,
// or one near the start of the enclosing block, so this looks for the fewest
// lines that fail as the whole does.
func syntaxError(name string, data []byte) error {
	problem, lines := parseError(data), slices.Collect(bytes.Lines(data))
	last := sort.Search(len(lines), func(i int) bool { return parseError(bytes.Join(lines[:i+1], nil)) == problem })
	problem = errorPrefix.ReplaceAllString(problem, "")
	// A slip may show only a line or two later.
	for i := last; i >= max(last-2, 0); i-- {
		for _, slip := range slips {
			if slip.in(lines[i]) {
				return fmt.Errorf("%s:%d: %s; %s", name, i+1, problem, slip.advice)
			}
		}
	}
	return fmt.Errorf("%s:%d: %s", name, last+1, problem)
}

// parseError returns the words of the error that ends a stream, if only EOF.
func parseError(data []byte) string {
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	for {
		if err := decoder.Decode(new(yaml.Node)); err != nil {
			return err.Error()
		}
	}
}
