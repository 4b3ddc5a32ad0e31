package kube

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"strings"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/project/spec"
	"github.com/stokefn/stoke/internal/resource/condition"
	"github.com/stokefn/stoke/internal/resource/kind"
)

// A document is a custom resource as it is stored. Whoever can use kubectl may
// have put things in it that its type cannot hold.
type document struct {
	v1.Object
	tree    map[string]any
	unknown []string // the paths of fields that Object has no place for
}

// decode reads a custom resource. One whose spec does not fit its type is
// marked as unreadable, so that it gets a condition and holds up no other.
func decode(k *kind.Kind, data []byte) (d document, err error) {
	if d.tree, err = treeOf(data); err != nil {
		return d, err
	}
	metadata, _ := d.tree["metadata"].(map[string]any)
	delete(metadata, "managedFields") // large, and the API server keeps them when a write has none
	spec.Respell(d.tree, k.New())

	var problem error
	readable := maps.Clone(d.tree)
	for _, part := range []string{"spec", "status", ""} {
		d.Object = k.New()
		if data, err = json.Marshal(readable); err == nil {
			d.unknown, err = spec.Decode(data, d.Object)
		}
		if err == nil {
			break
		} else if problem == nil {
			problem = err
		}
		delete(readable, part)
	}
	if err != nil {
		return document{}, fmt.Errorf("read a %s: %w", k.Noun, err)
	}
	if problem != nil {
		annotations := map[string]string{condition.Unreadable: problem.Error()}
		maps.Copy(annotations, d.GetAnnotations())
		d.SetAnnotations(annotations)
	}
	d.Default()
	return d, nil
}

func treeOf(data []byte) (tree map[string]any, err error) {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	err = decoder.Decode(&tree)
	return tree, err
}

func treeFrom(obj v1.Object) (map[string]any, error) {
	data, err := json.Marshal(obj)
	if err != nil {
		return nil, err
	}
	return treeOf(data)
}

// annotationsOf returns those of obj's annotations that are to be stored.
func annotationsOf(obj v1.Object) map[string]string {
	annotations := maps.Clone(obj.GetAnnotations())
	delete(annotations, condition.Unreadable)
	return annotations
}

// withSpecOf returns the document with obj's spec, labels and annotations. It
// keeps the settings of the spec that Stoke does not know, which the writer never saw.
func (d document) withSpecOf(obj v1.Object) (map[string]any, error) {
	given, err := treeFrom(obj)
	if err != nil {
		return nil, err
	}
	for _, path := range d.unknown {
		keep(d.tree, given, strings.Split(path, "."))
	}
	metadata := d.tree["metadata"].(map[string]any)
	metadata["labels"], metadata["annotations"] = obj.GetLabels(), annotationsOf(obj)
	metadata["finalizers"] = kind.LiveFinalizers(d.Object)
	given["apiVersion"], given["kind"], given["metadata"] = d.tree["apiVersion"], d.tree["kind"], metadata
	delete(given, "status") // the API server keeps its own
	return given, nil
}

// keep copies the value at a path, unless what held it has gone.
func keep(from, to map[string]any, path []string) {
	if len(path) > 1 {
		from, _ = from[path[0]].(map[string]any)
		to, _ = to[path[0]].(map[string]any)
		keep(from, to, path[1:])
	} else if to != nil && from[path[0]] != nil {
		to[path[0]] = from[path[0]]
	}
}

func (d document) withStatusOf(obj v1.Object) (map[string]any, error) {
	given, err := treeFrom(obj)
	d.tree["status"] = given["status"]
	return d.tree, err
}
