package fieldmask_test

import (
	"testing"

	"sigs.k8s.io/yaml"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/fieldmask"
	"github.com/stokefn/stoke/internal/stoketest"
)

func parseFunction(t *testing.T, text string) *v1.Function {
	fn := &v1.Function{}
	stoketest.Must(t, yaml.UnmarshalStrict([]byte(text), fn))
	return fn
}

func TestChangedNamesSingleKeysAndVariables(t *testing.T) {
	before := parseFunction(t, "{metadata: {labels: {a.b/c: x, same: x}}, spec: {concurrency: 1, env: [{name: A, value: x}, {name: SAME, value: x}]}}")
	after := parseFunction(t, "{metadata: {labels: {same: x}}, spec: {concurrency: 2, env: [{name: SAME, value: x}, {name: B, value: x}]}}")
	want := []string{"metadata.labels[a.b/c]", "spec.concurrency", "spec.env[A]", "spec.env[B]"}
	stoketest.Equal(t, "the changed fields", fieldmask.Changed(before, after), want)

	copied, err := fieldmask.Copy(before, after, want)
	stoketest.Must(t, err)
	stoketest.Equal(t, "the number of differences after a copy", len(fieldmask.Changed(copied, after)), 0)
}

func TestCopyLeavesOtherFieldsAlone(t *testing.T) {
	target := parseFunction(t, "spec: {concurrency: 1, functionTimeout: 5, onceOnly: true, env: [{name: A, value: old}, {name: B, value: old}]}")
	source := parseFunction(t, "spec: {concurrency: 2, functionTimeout: 9, env: [{name: A, value: new}, {name: B, value: new}]}")
	copied, err := fieldmask.Copy(target, source, []string{"spec.concurrency", "spec.onceOnly", "spec.env[A]"})
	stoketest.Must(t, err)
	want := parseFunction(t, "spec: {concurrency: 2, functionTimeout: 5, env: [{name: A, value: new}, {name: B, value: old}]}")
	stoketest.Equal(t, "the spec", copied.Spec, want.Spec)
}

func TestCheckAcceptsOnlyTheFieldsThatUsersWrite(t *testing.T) {
	for path, isValid := range map[string]bool{
		"spec": true, "spec.concurrency": true, "spec.env[A]": true, "metadata.labels[team]": true,
		"": false, "spec.concurency": false, "status.version": false, "metadata.name": false, "spec.concurrency[A]": false, "spec.env[A": false,
	} {
		if err := fieldmask.Check(&v1.Function{}, path); (err == nil) != isValid {
			t.Errorf("%q gave %v", path, err)
		}
	}
}

func TestSetByFindsAFieldThatIsSetToItsCurrentValue(t *testing.T) {
	for _, value := range []bool{true, false} {
		route := &v1.HTTPTrigger{Spec: v1.HTTPTriggerSpec{RequireToken: value}}
		fields, err := fieldmask.SetBy(func(route *v1.HTTPTrigger) error {
			route.Spec.RequireToken = value
			return nil
		}, route)
		stoketest.Must(t, err)
		stoketest.Equal(t, "the fields", fields, []string{"spec.requireToken"})
	}
}
