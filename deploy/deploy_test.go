package deploy_test

import (
	"encoding/json"
	"reflect"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/stokefn/stoke/deploy"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/stoketest"
)

// A schema holds the parts of a CRD's OpenAPI schema that declare defaults.
type schema struct {
	Default    any
	Properties map[string]schema
}

// A CRD's defaults are generated from marker comments, so the compiler cannot check
// that they agree with the defaults that the Go type's Default method sets.
func TestTheDefaultsOfCRDsAreThoseOfTheTypes(t *testing.T) {
	compared := 0
	var compare func(path string, fieldSchema schema, value any)
	compare = func(path string, fieldSchema schema, value any) {
		if fieldSchema.Default != nil && value != nil {
			compared++
			if !reflect.DeepEqual(fieldSchema.Default, value) {
				t.Errorf("%s is %v by its CRD, and %v by its type", path, fieldSchema.Default, value)
			}
		}
		fields, _ := value.(map[string]any)
		for name, property := range fieldSchema.Properties {
			compare(path+"."+name, property, fields[name])
		}
	}
	for _, k := range kind.All {
		if !k.IsCore() {
			compare(k.Name, readSchema(t, k), defaultedJSON(t, k))
		}
	}
	if compared == 0 {
		t.Error("no default was found")
	}
}

func readSchema(t *testing.T, k *kind.Kind) schema {
	var crd struct {
		Spec struct {
			Versions []struct {
				Schema struct{ OpenAPIV3Schema schema }
			}
		}
	}
	data, err := deploy.CRDs.ReadFile("chart/crds/fission.io_" + k.Plural + ".yaml")
	stoketest.Must(t, err)
	stoketest.Must(t, yaml.Unmarshal(data, &crd))
	return crd.Spec.Versions[0].Schema.OpenAPIV3Schema
}

// defaultedJSON returns an object of a kind that has only its default values, decoded from JSON into maps.
func defaultedJSON(t *testing.T, k *kind.Kind) any {
	obj := k.New()
	obj.Default()
	data, err := json.Marshal(obj)
	stoketest.Must(t, err)
	var decoded any
	stoketest.Must(t, json.Unmarshal(data, &decoded))
	return decoded
}
