package codebase

import (
	"fmt"
	"os"
	"regexp"
	"strings"
)

var (
	procfileLine    = regexp.MustCompile(`^\s*([\w-]+)\s*:\s*(\S.*?)\s*$`)
	webWithoutColon = regexp.MustCompile(`(?i)^\s*web\s`)
)

// ReadProcfile returns the commands in a project's Procfile, by their process types in lower case. The file may be missing.
func ReadProcfile(dir string) (map[string]string, error) {
	commands := map[string]string{}
	entries, _ := os.ReadDir(dir) // A directory that cannot be listed has no Procfile.
	for _, entry := range entries {
		if !strings.EqualFold(entry.Name(), "Procfile") {
			continue
		}
		text, err := ReadText(dir, entry.Name())
		if err != nil {
			return nil, err
		}
		text = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text)
		for i, line := range strings.Split(text, "\n") {
			if match := procfileLine.FindStringSubmatch(line); match != nil {
				commands[strings.ToLower(match[1])] = match[2]
			} else if webWithoutColon.MatchString(line) {
				return nil, fmt.Errorf("%s:%d: a line must be PROCESS: COMMAND, as in \"web: node server.js\"", entry.Name(), i+1)
			}
		}
	}
	return commands, nil
}
