package projectfile

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/stokefn/stoke/internal/project"
	"github.com/stokefn/stoke/internal/resource/manifest"
)

const (
	maxFileSize = 1 << 20
	// maxProblems is how many mistakes are reported at once.
	maxProblems = 20
	// extensionPrefix begins the keys that are ignored, except among names. They are a place for YAML anchors.
	extensionPrefix = "x-"
)

// Read reads a project's file, and reports every mistake in it with its line. keys lists the keys that a function may have.
func Read(path string, keys []Key) (*File, error) {
	root, err := parse(path)
	if err != nil {
		return nil, err
	}
	r := &reader{file: &File{Path: path}, keys: keys}
	r.readProject(root)
	return r.file, errors.Join(r.problems...)
}

func parse(path string) (*yaml.Node, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, project.ReadError(err)
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxFileSize+1))
	if err != nil {
		return nil, project.ReadError(err)
	}
	if len(data) > maxFileSize {
		return nil, fmt.Errorf("%s is over the limit on its size, 1 MiB", path)
	}
	documents, err := manifest.Parse(path, data)
	if err != nil {
		return nil, err
	}
	documents = slices.DeleteFunc(documents, isNull)
	if len(documents) == 0 {
		return nil, fmt.Errorf("%s is empty; it needs the keys name and functions", path)
	}
	if len(documents) > 1 {
		return nil, fmt.Errorf("%s:%d: a second YAML document begins here, and a project has only one", path, documents[1].Line)
	}
	return documents[0], nil
}

// A reader fills in a File from YAML nodes. It goes on after a mistake, so that one run reports them all.
type reader struct {
	file     *File
	keys     []Key
	problems []error
	// entriesRead counts the entries of mappings, including those that anchors repeat.
	entriesRead int
}

func (r *reader) position(node *yaml.Node) string {
	return fmt.Sprintf("%s:%d", r.file.Path, node.Line)
}

func (r *reader) reportf(node *yaml.Node, format string, args ...any) {
	if len(r.problems) < maxProblems {
		r.problems = append(r.problems, fmt.Errorf("%s: %s", r.position(node), fmt.Sprintf(format, args...)))
	}
}

func (r *reader) readProject(root *yaml.Node) {
	fields := r.fields(root, "the file", []string{"name", "functions", "stages"})
	if name, isSet := fields["name"]; isSet {
		r.file.Name = r.label(name.value, "the project's name")
	} else if root.Kind == yaml.MappingNode {
		r.reportf(root, "the project needs a name, such as 'name: shop'")
	}
	functions, isSet := fields["functions"]
	if !isSet || isNull(functions.value) {
		// A file that has lost its functions by accident must not delete them from the server.
		r.reportf(cmp.Or(functions.key, root), "the project needs functions; to remove all of them, write 'functions: {}'")
		return
	}
	for _, entry := range r.entries(functions.value, "functions") {
		function := r.readFunction(entry, false)
		if _, hasPath := function.Setting("path"); !hasPath && len(r.problems) == 0 {
			r.reportf(entry.key, "function %s needs a path, which is the file or the directory of its code", function.Name)
		}
		r.file.Functions = append(r.file.Functions, function)
	}
	for _, entry := range r.entries(fields["stages"].value, "stages") {
		r.file.Stages = append(r.file.Stages, r.readStage(entry))
	}
}

func (r *reader) readStage(stageEntry entry) Stage {
	stage := Stage{Name: r.label(stageEntry.key, "a stage's name")}
	fields := r.fields(stageEntry.value, "stage "+stage.Name, []string{"namespace", "host", "functions"})
	stage.Namespace = stage.Name
	if namespace, isSet := fields["namespace"]; isSet {
		stage.Namespace = r.label(namespace.value, "a namespace")
	}
	if host, isSet := fields["host"]; isSet {
		stage.Host = r.text(host.value, "host")
		stage.HostPosition = r.position(host.key)
	}
	var names []string
	for _, function := range r.file.Functions {
		names = append(names, function.Name)
	}
	for _, entry := range r.entries(fields["functions"].value, "the functions of stage "+stage.Name) {
		if name := entry.key.Value; !slices.Contains(names, name) {
			r.reportf(entry.key, "stage %s changes function %s, which the project does not have%s", stage.Name, name, manifest.DidYouMean(name, names))
		}
		stage.overrides = append(stage.overrides, r.readFunction(entry, true))
	}
	return stage
}

// readFunction reads a function's settings. In a stage, a key with no value removes a setting.
func (r *reader) readFunction(functionEntry entry, isInStage bool) Function {
	function := Function{Name: r.label(functionEntry.key, "a function's name"), Position: r.position(functionEntry.key)}
	var names []string
	for _, key := range r.keys {
		names = append(names, key.Name)
	}
	fields := r.fields(functionEntry.value, "function "+function.Name, names)
	for _, key := range r.keys {
		field, isSet := fields[key.Name]
		if !isSet {
			continue
		}
		setting := Setting{Key: key, Position: r.position(field.key), isRemoval: isNull(field.value)}
		switch {
		case !setting.isRemoval:
			setting.Values = r.values(key, field.value, isInStage)
		case !isInStage || key.Name == "path":
			r.reportf(field.key, "%s has no value", key.Name)
		}
		function.Settings = append(function.Settings, setting)
	}
	return function
}

// values returns a key's value in the form of [Setting.Values].
func (r *reader) values(key Key, node *yaml.Node, isInStage bool) []string {
	switch {
	case key.Type == Switch:
		return []string{strconv.FormatBool(r.boolean(node, key.Name))}
	case key.Type == Map:
		return r.pairs(node, key.Name, isInStage)
	case key.Type == List && node.Kind == yaml.SequenceNode:
		values := []string{}
		for _, item := range node.Content {
			values = append(values, r.text(resolveAlias(item), "each item of "+key.Name))
		}
		return values
	case key.Type == Number:
		text := r.text(node, key.Name)
		number, err := strconv.Atoi(text)
		if err != nil && node.Kind == yaml.ScalarNode {
			r.reportf(node, "%s must be a whole number, not %q; it is %s", key.Name, text, key.Description)
		}
		return []string{strconv.Itoa(number)}
	}
	return []string{r.text(node, key.Name)}
}

func (r *reader) pairs(node *yaml.Node, what string, isInStage bool) []string {
	if what == "env" && node.Kind == yaml.ScalarNode {
		r.reportf(node, "env is a map of variables, such as {MODE: test}; to name a runtime, use the key environment")
		return nil
	}
	var pairs []string
	for _, entry := range r.entries(node, what) {
		name := entry.key.Value
		switch {
		case name == "" || strings.Contains(name, "="):
			r.reportf(entry.key, "%q cannot be a name in %s", name, what)
		case !isNull(entry.value):
			pairs = append(pairs, name+"="+r.text(entry.value, name))
		case isInStage:
			pairs = append(pairs, name+"-")
		default:
			r.reportf(entry.key, `%s has no value; write "" for an empty value`, name)
		}
	}
	return pairs
}

// text returns a scalar as it was written, so that 0755 does not become 493.
func (r *reader) text(node *yaml.Node, what string) string {
	if node.Kind != yaml.ScalarNode {
		r.reportf(node, "%s must be a single value; put quotes around a value that begins with { or [", what)
	}
	if isNull(node) {
		return ""
	}
	return node.Value
}

func (r *reader) boolean(node *yaml.Node, what string) bool {
	switch strings.ToLower(node.Value) {
	case "true", "yes", "on":
		return true
	case "false", "no", "off":
		return false
	}
	r.reportf(node, "%s must be true or false", what)
	return false
}

// label returns a scalar that must be valid as the name of a resource.
func (r *reader) label(node *yaml.Node, what string) string {
	text := r.text(node, what)
	if len(validation.IsDNS1123Label(text)) > 0 {
		r.reportf(node, "%q cannot be %s: use up to 63 lower-case letters, digits and '-'", text, what)
	}
	return text
}
