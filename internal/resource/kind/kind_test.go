package kind_test

import (
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/stoketest"
)

const chart = "../../../deploy/chart"

func sortedPlurals(test func(*kind.Kind) bool) string {
	var plurals []string
	for _, k := range kind.Where(test) {
		plurals = append(plurals, k.Plural)
	}
	slices.Sort(plurals)
	return strings.Join(plurals, " ")
}

// The chart's list is generated from api/v1, so this fails for a type that has no description.
func TestEveryCustomResourceIsDescribed(t *testing.T) {
	list, err := os.ReadFile(chart + "/resources.txt")
	stoketest.Must(t, err)
	described := sortedPlurals(func(k *kind.Kind) bool { return !k.IsCore() })
	stoketest.Equal(t, "the list of described kinds", described, strings.Join(strings.Fields(string(list)), " "))
}

func TestTheChartLetsRoutersReadExactlyWhatTheyNeed(t *testing.T) {
	rbac, err := os.ReadFile(chart + "/templates/rbac.yaml")
	stoketest.Must(t, err)
	rule := regexp.MustCompile(`(?s)define "stoke.rules.router".*?resources: \[(.*?)\]`).FindSubmatch(rbac)
	if rule == nil {
		t.Fatal("rbac.yaml has no rule for routers")
	}
	allowed := slices.Sorted(strings.SplitSeq(string(rule[1]), ", "))
	needed := sortedPlurals(func(k *kind.Kind) bool { return k.ReadByRouters })
	stoketest.Equal(t, "the list of kinds that routers may read", strings.Join(allowed, " "), needed)
}

func TestEveryDescriptionIsComplete(t *testing.T) {
	for _, k := range kind.All {
		if k.Noun == "" || (!k.ServerMade && (k.Command == "" || k.SampleName == "")) {
			t.Errorf("%s lacks a Noun, a Command or a SampleName", k.Name)
		}
		if k.IsTrigger() && !k.ReadByRouters && !k.OwnsEvents {
			t.Errorf("%s is a trigger, so it must set ReadByRouters or OwnsEvents", k.Name)
		}
	}
}

// pinEveryReference points each FunctionReference inside a value at a version of its own, and returns the versions.
func pinEveryReference(value reflect.Value, path string) []string {
	if value.Kind() == reflect.Pointer && value.Type().Elem().PkgPath() == reflect.TypeFor[v1.Function]().PkgPath() {
		value.Set(reflect.New(value.Type().Elem()))
		value = value.Elem()
	}
	if ref, ok := value.Addr().Interface().(*v1.FunctionReference); ok {
		*ref = v1.FunctionReference{Name: path, Version: path + "-v1"}
		return []string{ref.Version}
	}
	if value.Kind() != reflect.Struct {
		return nil
	}
	var versions []string
	for field, child := range value.Fields() {
		if field.IsExported() {
			versions = append(versions, pinEveryReference(child, path+"."+field.Name)...)
		}
	}
	return versions
}

func TestEveryFunctionReferencePinsItsVersion(t *testing.T) {
	checked := 0
	for _, k := range kind.Where(func(k *kind.Kind) bool { return !k.ServerMade && !k.IsCore() }) {
		obj := k.New()
		for _, version := range pinEveryReference(reflect.ValueOf(obj).Elem().FieldByName("Spec"), k.Name) {
			checked++
			if !slices.Contains(kind.PinnedVersions(obj), version) || !kind.Uses(obj, kind.FunctionVersion, version) {
				t.Errorf("the description of %s leaves out the field %s", k.Name, strings.TrimSuffix(version, "-v1"))
			}
		}
	}
	if checked <= len(kind.Triggers) {
		t.Errorf("only %d fields were found, though functions have destinations too", checked)
	}
}

func TestADestinationIsAReferenceButNotADependency(t *testing.T) {
	fn := &v1.Function{}
	fn.Spec.Invocation = &v1.InvocationConfig{OnFailure: &v1.Destination{Function: &v1.FunctionReference{Name: "alert", Alias: "prod"}}}
	want := []kind.Reference{{Kind: kind.Function, Name: "alert"}, {Kind: kind.FunctionAlias, Name: "prod"}}
	if got := kind.References(fn); !slices.Equal(got, want) {
		t.Errorf("the references are %v, want %v", got, want)
	}
	if got := kind.Dependencies(fn); len(got) > 0 {
		t.Errorf("the dependencies are %v, want none", got)
	}
}
