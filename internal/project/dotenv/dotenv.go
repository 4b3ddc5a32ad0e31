// Package dotenv reads .env files. The usual libraries will not do:
// they expand $NAME inside passwords, and they quote values in their errors.
package dotenv

import (
	"fmt"
	"os"
	"regexp"
	"strings"

	"github.com/stokefn/stoke/internal/project"
	"github.com/stokefn/stoke/internal/textfile"
)

var (
	assignmentStart = regexp.MustCompile(`^(?:(?i:export)[ \t]+)?([A-Za-z_][\w.-]*)[ \t]*=`)
	// quotedValue matches a value in double or single quotes, and the rest of its last line. The value may span lines.
	quotedValue     = regexp.MustCompile(`^[ \t]*(?:"((?s:[^"\\]|\\.)*)"|'([^']*)')[ \t]*(?:#.*)?(?:\n|$)`)
	trailingComment = regexp.MustCompile(`[ \t]#.*`)

	escapes  = strings.NewReplacer(`\n`, "\n", `\r`, "\r", `\t`, "\t", `\"`, `"`, `\\`, `\`, `\$`, `$`)
	lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")
)

// Read reads a .env file, and parses it with [Parse].
func Read(path string) (map[string][]byte, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, project.ReadError(err)
	}
	return Parse(path, data)
}

// Parse returns the variables in a .env file. If a variable is set twice, the later value wins.
// An error gives the file's name and the line, and never a value.
func Parse(name string, data []byte) (map[string][]byte, error) {
	text := lineEnds.Replace(string(textfile.Decode(data)))
	unread := text
	position := func() string {
		return fmt.Sprint(name, ":", 1+strings.Count(text[:len(text)-len(unread)], "\n"))
	}
	variables := map[string][]byte{}
	for {
		unread = strings.TrimLeft(unread, " \t\n\u00a0")
		if unread == "" {
			return variables, nil
		}
		if unread[0] == '#' {
			_, unread, _ = strings.Cut(unread, "\n")
			continue
		}
		start := assignmentStart.FindStringSubmatch(unread)
		if start == nil {
			return nil, fmt.Errorf("%s: want NAME=VALUE, with a name of letters, digits and '_'", position())
		}
		value, afterValue, ok := cutValue(unread[len(start[0]):])
		if !ok {
			return nil, fmt.Errorf("%s: the quote in the value of %s is not closed at the end of a line", position(), start[1])
		}
		variables[start[1]] = []byte(value)
		unread = afterValue
	}
}

// cutValue parses the value at the start of a text, and returns the lines after it. It fails if a quote is not closed.
func cutValue(text string) (value, rest string, ok bool) {
	if match := quotedValue.FindStringSubmatch(text); match != nil {
		doubleQuoted, singleQuoted := match[1], match[2]
		return escapes.Replace(doubleQuoted) + singleQuoted, text[len(match[0]):], true
	}
	line, rest, _ := strings.Cut(text, "\n")
	value = strings.Trim(trailingComment.ReplaceAllString(line, ""), " \t")
	return value, rest, !strings.HasPrefix(value, `"`) && !strings.HasPrefix(value, "'")
}
