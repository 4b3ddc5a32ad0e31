// Package projectfile reads stoke.yaml, which describes the functions of a project and its stages.
//
// A function's keys are the flags of the deploy command. This package does not know those flags: its caller lists them as [Key] values.
package projectfile

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/stokefn/stoke/internal/resource/manifest"
)

// Names are the names that a project's file may have.
var Names = []string{"stoke.yaml", "stoke.yml"}

// A Key is one of the keys that a function may have.
type Key struct {
	Name        string
	Type        KeyType
	Description string
}

// A KeyType is the form of a key's value.
type KeyType int

// The types of keys.
const (
	Text KeyType = iota
	Number
	Switch
	// List is a list of texts. A single text may be written without the list.
	List
	// Map is a map of texts. A stage adds to such a map, and replaces a value of any other type.
	Map
)

// A File is a project's file that has been read.
type File struct {
	Path string
	Name string
	// Functions and Stages are in the order of the file.
	Functions []Function
	Stages    []Stage
}

// A Function is one entry under the key functions.
type Function struct {
	Name     string
	Position string
	Settings []Setting
}

// A Setting is one key of a function, with its value.
type Setting struct {
	Key      Key
	Position string
	// Values has one element for a text, a number or a switch. For a map, each element is KEY=VALUE, or KEY- to remove the key.
	Values []string
	// isRemoval is set if a stage removes the setting.
	isRemoval bool
}

// A Stage is one place that a project is deployed to.
type Stage struct {
	Name, Namespace string
	// Host is the host of the stage's routes, or "". HostPosition is where it is set.
	Host, HostPosition string
	overrides          []Function
}

// Find returns the path of the project's file in a directory, or "" if the directory has none.
func Find(dir string) (string, error) {
	var found []string
	for _, name := range Names {
		path := filepath.Join(dir, name)
		if _, err := os.Stat(path); err == nil || errors.Is(err, fs.ErrPermission) {
			found = append(found, path)
		}
	}
	if len(found) > 1 {
		return "", fmt.Errorf("there are both %s and %s; delete one of them", found[0], found[1])
	}
	return cmp.Or(found...), nil
}

// Dir returns the directory that the paths in the file are relative to.
func (f *File) Dir() string { return filepath.Dir(f.Path) }

// Stage returns the stage with a name, in any letter case.
func (f *File) Stage(name string) (*Stage, error) {
	var names []string
	for i, stage := range f.Stages {
		if strings.EqualFold(stage.Name, name) {
			return &f.Stages[i], nil
		}
		names = append(names, stage.Name)
	}
	if len(names) == 0 {
		return nil, fmt.Errorf("%s has no stages", f.Path)
	}
	return nil, fmt.Errorf("%s has no stage %s%s", f.Path, name, cmp.Or(manifest.DidYouMean(name, names), "; it has "+strings.Join(names, ", ")))
}

// Override returns the settings that a stage has for a function. A nil stage has none.
func (s *Stage) Override(function string) Function {
	if s != nil {
		for _, override := range s.overrides {
			if override.Name == function {
				return override
			}
		}
	}
	return Function{}
}

// In returns a function with the settings that it has in a stage, which may be nil.
func (f Function) In(stage *Stage) Function {
	f.Settings = slices.Clone(f.Settings)
	for _, override := range stage.Override(f.Name).Settings {
		if base, isSet := f.Setting(override.Key.Name); isSet && override.Key.Type == Map {
			override.Values = slices.Concat(base.Values, override.Values)
		}
		f.Settings = slices.DeleteFunc(f.Settings, func(base Setting) bool { return base.Key == override.Key })
		if !override.isRemoval {
			f.Settings = append(f.Settings, override)
		}
	}
	return f
}

// Setting returns the function's setting for a key.
func (f Function) Setting(key string) (setting Setting, isSet bool) {
	i := slices.IndexFunc(f.Settings, func(setting Setting) bool { return setting.Key.Name == key })
	if i < 0 {
		return Setting{}, false
	}
	return f.Settings[i], true
}

// PositionOf returns FILE:LINE for one of the function's keys. If the function lacks the key, it returns the function's own position.
func (f Function) PositionOf(key string) string {
	setting, _ := f.Setting(key)
	return cmp.Or(setting.Position, f.Position)
}
