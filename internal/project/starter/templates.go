package starter

import (
	"bytes"
	"embed"
	"io/fs"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/stokefn/stoke/internal/project/projectfile"
)

// templateSuffix ends the name of each template. Without it, Go would take the Go starter for a module, and would not embed it.
const templateSuffix = ".tmpl"

//go:embed templates/stoke.yaml.tmpl
var projectTemplate []byte

// languageTemplates has a directory for each language. The files in that directory are copied as they are.
//
//go:embed all:templates/node all:templates/python all:templates/go
var languageTemplates embed.FS

// A file is one file of a new project.
type file struct {
	path    string
	content []byte
}

// render returns the files of a project, with paths that are relative to the project's directory.
func render(language, name string, schema []byte) ([]file, error) {
	// A name such as 2048 or "no" needs quotes to be a string in YAML.
	yamlName, err := yaml.Marshal(name)
	if err != nil {
		return nil, err
	}
	files := []file{
		{"stoke.yaml", bytes.Replace(projectTemplate, []byte("PROJECT_NAME"), bytes.TrimSpace(yamlName), 1)},
		{projectfile.SchemaFile, schema},
	}
	root := "templates/" + language
	err = fs.WalkDir(languageTemplates, root, func(template string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := languageTemplates.ReadFile(template)
		path := strings.TrimSuffix(strings.TrimPrefix(template, root+"/"), templateSuffix)
		files = append(files, file{path, content})
		return err
	})
	return files, err
}
