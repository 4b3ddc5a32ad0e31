package kind

import (
	"encoding/json"

	v1 "github.com/stokefn/stoke/api/v1"
)

// podSourceFields maps the fields of pods and containers that name a Secret or a ConfigMap to the kind that they name.
var podSourceFields = map[string]*Kind{
	"imagepullsecret":  Secret,
	"imagePullSecrets": Secret,
	"secret":           Secret,
	"secretKeyRef":     Secret,
	"secretName":       Secret,
	"secretRef":        Secret,
	"configMap":        ConfigMap,
	"configMapKeyRef":  ConfigMap,
	"configMapRef":     ConfigMap,
}

// PodSources lists the Secrets and ConfigMaps that Kubernetes reads for the pods of an environment or a function.
func PodSources(obj v1.Object) []Reference {
	if k := Of(obj); k != Environment && k != Function {
		return nil
	}
	var decoded struct{ Spec any }
	data, _ := json.Marshal(obj) // the object was read from JSON, so it encodes
	_ = json.Unmarshal(data, &decoded)
	return findPodSources(decoded.Spec, nil)
}

// findPodSources searches a decoded JSON value. named is the kind that the enclosing field names, or nil.
func findPodSources(value any, named *Kind) []Reference {
	var refs []Reference
	switch value := value.(type) {
	case string:
		if named != nil {
			refs = append(refs, Reference{named, value})
		}
	case []any:
		for _, item := range value {
			refs = append(refs, findPodSources(item, named)...)
		}
	case map[string]any:
		for key, child := range value {
			childNames := podSourceFields[key]
			if key == "name" {
				childNames = named
			}
			refs = append(refs, findPodSources(child, childNames)...)
		}
	}
	return refs
}
