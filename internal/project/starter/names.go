package starter

import (
	"cmp"
	"path/filepath"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/stokefn/stoke/internal/project"
)

// languages maps each accepted spelling of a language to the directory of its templates.
var languages = map[string]string{
	"node": "node", "nodejs": "node", "node.js": "node", "js": "node", "javascript": "node",
	"python": "python", "python3": "python", "py": "python",
	"go": "go", "golang": "go",
}

// ParseLanguage returns node, python or go for a spelling of that language, in any letter case.
// It reports whether the spelling is known.
func ParseLanguage(spelling string) (string, bool) {
	language, isKnown := languages[strings.ToLower(spelling)]
	return language, isKnown
}

// fallbackName is the name of a project whose directory's name has no ASCII letter or digit.
const fallbackName = "app"

var notAllowedInNames = regexp.MustCompile(`[^a-z0-9]+`)

// projectName returns the name that the user gave, if it is valid. If the user gave no name, it derives a name from the directory.
func projectName(given, dir string) (string, error) {
	if given == "" {
		absolute, err := filepath.Abs(dir)
		return toDNSLabel(filepath.Base(absolute)), err
	}
	if label := toDNSLabel(given); label != given {
		const format = "%q cannot be a project's name, which has at most %d lower-case letters, digits and inner hyphens; try --name %s"
		return "", project.Usagef(format, given, validation.DNS1123LabelMaxLength, label)
	}
	return given, nil
}

// toDNSLabel returns the text if it is a valid DNS label, and otherwise a valid label that resembles the text.
func toDNSLabel(text string) string {
	if len(validation.IsDNS1123Label(text)) == 0 {
		return text
	}
	label := notAllowedInNames.ReplaceAllString(strings.ToLower(text), "-")
	label = strings.TrimLeft(label, "-")
	label = label[:min(len(label), validation.DNS1123LabelMaxLength)]
	label = strings.TrimRight(label, "-")
	return cmp.Or(label, fallbackName)
}
