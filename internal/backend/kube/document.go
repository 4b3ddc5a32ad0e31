package kube

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"strings"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/condition"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/resource/manifest"
)

// A document is a custom resource as the API server stores it. It keeps the raw JSON beside the
// typed object, because a kubectl user can write fields and values that the Go type cannot hold.
type document struct {
	v1.Object
	// tree is the stored JSON, decoded into maps and slices.
	tree map[string]any
	// unknown lists the dotted paths of the fields in tree that Object's type does not have.
	unknown []string
}

// decodeDocument decodes a stored custom resource. If its spec or status does not fit the Go type,
// decodeDocument marks the object as unreadable instead of failing. A controller then reports the
// problem in the object's condition, and the object does not break a list or a watch of other objects.
func decodeDocument(k *kind.Kind, data []byte) (document, error) {
	tree, err := parseTree(data)
	if err != nil {
		return document{}, err
	}
	metadata, _ := tree["metadata"].(map[string]any)
	// The managed fields are large, and the API server preserves them when a write omits them.
	delete(metadata, "managedFields")
	manifest.NormalizeKeys(tree, k.New())

	doc := document{tree: tree}
	if decodeErr := doc.decodeObject(k, tree); decodeErr != nil {
		if err := doc.decodeReadableParts(k); err != nil {
			return document{}, fmt.Errorf("read a %s: %w", k.Noun, err)
		}
		annotations := map[string]string{condition.UnreadableAnnotation: decodeErr.Error()}
		maps.Copy(annotations, doc.GetAnnotations())
		doc.SetAnnotations(annotations)
	}
	doc.Default()
	return doc, nil
}

// decodeObject sets the document's Object and its unknown fields from a JSON tree.
func (d *document) decodeObject(k *kind.Kind, tree map[string]any) error {
	d.Object = k.New()
	data, err := json.Marshal(tree)
	if err != nil {
		return err
	}
	d.unknown, err = manifest.Decode(data, d.Object)
	return err
}

// decodeReadableParts decodes the document without its spec. If that fails, it leaves out the status too.
func (d *document) decodeReadableParts(k *kind.Kind) error {
	readable := maps.Clone(d.tree)
	delete(readable, "spec")
	if err := d.decodeObject(k, readable); err == nil {
		return nil
	}
	delete(readable, "status")
	return d.decodeObject(k, readable)
}

// parseTree decodes a JSON object into maps and slices. Numbers keep their exact text.
func parseTree(data []byte) (map[string]any, error) {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	var tree map[string]any
	err := decoder.Decode(&tree)
	return tree, err
}

func toTree(obj v1.Object) (map[string]any, error) {
	data, err := json.Marshal(obj)
	if err != nil {
		return nil, err
	}
	return parseTree(data)
}

// storedAnnotations returns obj's annotations without the "unreadable" mark, which exists only in memory.
func storedAnnotations(obj v1.Object) map[string]string {
	annotations := maps.Clone(obj.GetAnnotations())
	delete(annotations, condition.UnreadableAnnotation)
	return annotations
}

// withSpecOf returns the document's JSON with the spec, labels and annotations of obj.
// It preserves the stored fields that Stoke does not know, because the caller who edited obj never saw them.
func (d document) withSpecOf(obj v1.Object) (map[string]any, error) {
	updated, err := toTree(obj)
	if err != nil {
		return nil, err
	}
	for _, path := range d.unknown {
		copyField(d.tree, updated, strings.Split(path, "."))
	}
	metadata := d.tree["metadata"].(map[string]any)
	metadata["labels"] = obj.GetLabels()
	metadata["annotations"] = storedAnnotations(obj)
	metadata["finalizers"] = kind.LiveFinalizers(d.Object)
	updated["apiVersion"] = d.tree["apiVersion"]
	updated["kind"] = d.tree["kind"]
	updated["metadata"] = metadata
	delete(updated, "status") // An update of the spec leaves the stored status as it is.
	return updated, nil
}

// withStatusOf returns the document's JSON with the status of obj.
func (d document) withStatusOf(obj v1.Object) (map[string]any, error) {
	updated, err := toTree(obj)
	d.tree["status"] = updated["status"]
	return d.tree, err
}

// copyField copies the field at a path from one JSON tree to another.
// It does nothing if the destination no longer has the field's parent object.
func copyField(from, to map[string]any, path []string) {
	name := path[0]
	if len(path) > 1 {
		fromChild, _ := from[name].(map[string]any)
		toChild, _ := to[name].(map[string]any)
		copyField(fromChild, toChild, path[1:])
		return
	}
	if to != nil && from[name] != nil {
		to[name] = from[name]
	}
}
