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

type schema struct {
	Default    any
	Properties map[string]schema
}

// The markers that make a CRD's defaults are comments, which no compiler checks.
func TestTheDefaultsOfCRDsAreThoseOfTheTypes(t *testing.T) {
	compared := 0
	var compare func(path string, s schema, value any)
	compare = func(path string, s schema, value any) {
		if s.Default != nil && value != nil {
			if compared++; !reflect.DeepEqual(s.Default, value) {
				t.Errorf("%s is %v by its CRD, and %v by its type", path, s.Default, value)
			}
		}
		fields, _ := value.(map[string]any)
		for name, property := range s.Properties {
			compare(path+"."+name, property, fields[name])
		}
	}
	for _, k := range kind.All {
		if k.IsCore() {
			continue
		}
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
		obj := k.New()
		obj.Default()
		var defaulted any
		data, err = json.Marshal(obj)
		stoketest.Must(t, err)
		stoketest.Must(t, json.Unmarshal(data, &defaulted))
		compare(k.Name, crd.Spec.Versions[0].Schema.OpenAPIV3Schema, defaulted)
	}
	if compared == 0 {
		t.Error("no default was found")
	}
}
