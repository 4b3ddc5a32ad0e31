package kind

import (
	"encoding/json"

	v1 "github.com/stokefn/stoke/api/v1"
)

// podSourceFields are those of pods and containers that name a Secret or a ConfigMap.
var podSourceFields = map[string]*Kind{
	"imagepullsecret": Secret, "imagePullSecrets": Secret, "secretRef": Secret, "secretKeyRef": Secret, "secret": Secret, "secretName": Secret,
	"configMapRef": ConfigMap, "configMapKeyRef": ConfigMap, "configMap": ConfigMap,
}

// PodSources lists the Secrets and ConfigMaps that Kubernetes reads for the pods of an environment or a function.
func PodSources(obj v1.Object) (refs []Reference) {
	var walk func(value any, of *Kind)
	walk = func(value any, of *Kind) {
		switch value := value.(type) {
		case string:
			if of != nil {
				refs = append(refs, Reference{of, value})
			}
		case []any:
			for _, item := range value {
				walk(item, of)
			}
		case map[string]any:
			for key, child := range value {
				if key == "name" {
					walk(child, of)
				} else {
					walk(child, podSourceFields[key])
				}
			}
		}
	}
	if k := Of(obj); k == Environment || k == Function {
		var parts struct{ Spec any }
		data, _ := json.Marshal(obj) // it was read from JSON
		_ = json.Unmarshal(data, &parts)
		walk(parts.Spec, nil)
	}
	return refs
}
