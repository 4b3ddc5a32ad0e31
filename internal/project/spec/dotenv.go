package spec

import (
	"fmt"
	"regexp"
	"strings"
)

var (
	assignment = regexp.MustCompile(`^(?:(?i:export)[ \t]+)?([A-Za-z_][\w.-]*)[ \t]*=`)
	// A value is in double quotes, in single quotes, or bare. Quoted ones may span lines.
	quoted  = regexp.MustCompile(`^[ \t]*(?:"((?s:[^"\\]|\\.)*)"|'([^']*)')[ \t]*(?:#.*)?(?:\n|$)`)
	comment = regexp.MustCompile(`[ \t]#.*`)
	escapes = strings.NewReplacer(`\n`, "\n", `\r`, "\r", `\t`, "\t", `\"`, `"`, `\\`, `\`, `\$`, `$`)
)

// ReadDotenv returns the variables of a .env file, of which a later one wins. The
// libraries for this expand $NAME inside passwords, and quote values in their errors.
func ReadDotenv(name string, data []byte) (map[string][]byte, error) {
	text := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(toUTF8(data)))
	variables := map[string][]byte{}
	for rest := text; ; {
		rest = strings.TrimLeft(rest, " \t\n\u00a0")
		line, after, _ := strings.Cut(rest, "\n")
		place := func() string { return fmt.Sprint(name, ":", 1+strings.Count(text[:len(text)-len(rest)], "\n")) }
		found := assignment.FindStringSubmatch(line)
		switch {
		case rest == "":
			return variables, nil
		case line[0] == '#':
			rest = after
			continue
		case found == nil:
			return nil, fmt.Errorf("%s: want NAME=VALUE, with a name of letters, digits and '_'", place())
		}

		value := strings.Trim(comment.ReplaceAllString(line[len(found[0]):], ""), " \t")
		if parts := quoted.FindStringSubmatch(rest[len(found[0]):]); parts != nil {
			value, after = escapes.Replace(parts[1])+parts[2], rest[len(found[0])+len(parts[0]):]
		} else if strings.HasPrefix(value, `"`) || strings.HasPrefix(value, "'") {
			return nil, fmt.Errorf("%s: the quote in the value of %s is not closed at the end of a line", place(), found[1])
		}
		variables[found[1]], rest = []byte(value), after
	}
}
