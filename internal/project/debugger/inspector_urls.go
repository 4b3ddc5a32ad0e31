package debugger

import (
	"encoding/json"
	"fmt"
	"net/url"
	"regexp"
	"strings"
	"unicode"
)

// This file translates the URLs of scripts in the messages of Node's inspector, so that an editor sees only the user's own files.

// urlField matches a JSON field that holds a file's URL. It cannot match inside a JSON string, where quotes are escaped.
var urlField = regexp.MustCompile(`"(url|embedderName)":"file://(?:[^"\\]|\\.)*"`)

// urlEscapes lists the printable ASCII characters that Node escapes in the URL of a file.
// Editors compare URLs as text, and net/url would also escape characters such as parentheses.
const urlEscapes = " \"#%<>?\\`{}"

// fileURL returns the URL by which Node would know the file at a path.
func fileURL(path string) string {
	text := []byte("file://")
	for _, c := range []byte(path) {
		if c < ' ' || c > '~' || strings.IndexByte(urlEscapes, c) >= 0 {
			text = fmt.Appendf(text, "%%%02X", c)
		} else {
			text = append(text, c)
		}
	}
	return string(text)
}

// filePattern returns a regular expression for the URL of the file at a path.
// It accepts punctuation both as it is and escaped, because Node's two module loaders escape different characters.
func filePattern(path string) string {
	pattern := []byte("^file://")
	for _, c := range []byte(path) {
		switch {
		case c > '~':
			pattern = fmt.Appendf(pattern, "%%%02X", c)
		case c == '/', unicode.IsLetter(rune(c)), unicode.IsDigit(rune(c)):
			pattern = append(pattern, c)
		default:
			pattern = fmt.Appendf(pattern, `(?:\x%02X|%%%02X)`, c, c)
		}
	}
	return string(pattern) + "$"
}

// pathOf returns the path in a file's URL, or "" for any other URL.
func pathOf(text string) string {
	parsed, err := url.Parse(text)
	if err != nil || parsed.Scheme != "file" {
		return ""
	}
	return parsed.Path
}

// translateEvent gives the user's URLs to the scripts that a message from the instance mentions.
func (m pathMapping) translateEvent(message []byte) []byte {
	return urlField.ReplaceAllFunc(message, func(field []byte) []byte {
		key, value, _ := strings.Cut(string(field), ":")
		var remoteURL string
		if err := json.Unmarshal([]byte(value), &remoteURL); err != nil {
			return field
		}
		local, isInCode := m.toLocal(pathOf(remoteURL))
		if !isInCode {
			return field
		}
		localURL, _ := json.Marshal(fileURL(local)) // Encoding a string cannot fail.
		return append([]byte(key+":"), localURL...)
	})
}

// translateCommand makes a command that sets a breakpoint in the user's file refer to the instance's copy of that file.
// It returns any other command unchanged.
func (m pathMapping) translateCommand(message []byte) []byte {
	var command struct {
		ID     json.RawMessage `json:"id"`
		Method string          `json:"method"`
		Params map[string]any  `json:"params"`
	}
	err := json.Unmarshal(message, &command)
	if err != nil || command.Method != "Debugger.setBreakpointByUrl" {
		return message
	}
	if pattern, ok := command.Params["urlRegex"].(string); ok {
		command.Params["urlRegex"] = m.translatePattern(pattern)
	}
	localURL, _ := command.Params["url"].(string)
	if remote, isInCode := m.toRemote(pathOf(localURL)); isInCode {
		delete(command.Params, "url")
		command.Params["urlRegex"] = filePattern(remote)
	}
	translated, _ := json.Marshal(command) // Encoding values that were just decoded cannot fail.
	return translated
}

// translatePattern extends a regular expression for URLs, so that it also matches the instance's copy of each file that it matches.
// The paths in a pattern cannot simply be replaced, because editors spell them in many ways, such as [hH][oO][mM][eE].
func (m pathMapping) translatePattern(pattern string) string {
	compiled, err := regexp.Compile(pattern)
	if err != nil {
		return pattern // The pattern uses syntax that only JavaScript has.
	}
	alternatives := []string{pattern}
	for _, local := range m.localFiles() {
		if compiled.MatchString(fileURL(local)) || compiled.MatchString(local) {
			remote, _ := m.toRemote(local)
			alternatives = append(alternatives, filePattern(remote))
		}
	}
	return strings.Join(alternatives, "|")
}
