package cli

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/stokefn/stoke/api/v1"
)

// settings are the flags that edit an object. Only those that were given take
// effect, so one list serves create, where api/v1 supplies the defaults, and
// update, which keeps what it does not mention.
type settings[T v1.Object] struct {
	flags *pflag.FlagSet
	edits []edit[T]
}

type edit[T v1.Object] struct {
	flag  string
	apply func(T) error
}

func newSettings[T v1.Object](flags *pflag.FlagSet) *settings[T] { return &settings[T]{flags: flags} }

func (s *settings[T]) on(flag string, apply func(T) error) {
	s.edits = append(s.edits, edit[T]{flag, apply})
}

func bind[T v1.Object, V any](s *settings[T], flag string, value *V, field func(T) *V) {
	s.on(flag, func(obj T) error {
		*field(obj) = *value
		return nil
	})
}

func (s *settings[T]) text(flag, usage string, field func(T) *string) {
	bind(s, flag, s.flags.String(flag, "", usage), field)
}

func (s *settings[T]) number(flag, usage string, field func(T) *int) {
	bind(s, flag, s.flags.Int(flag, 0, usage), field)
}

// optional is for a number whose zero is not its default.
func (s *settings[T]) optional(flag, usage string, field func(T) **int) {
	bind(s, flag, new(s.flags.Int(flag, 0, usage)), field)
}

func (s *settings[T]) duration(flag, usage string, field func(T) **metav1.Duration) {
	value := &metav1.Duration{}
	s.flags.Func(flag, usage+"; a `duration` such as 90s or 7d", func(text string) (err error) {
		value.Duration, err = parseDuration(text)
		return err
	})
	bind(s, flag, &value, field)
}

func (s *settings[T]) toggle(flag, usage string, field func(T) *bool) {
	bind(s, flag, s.flags.Bool(flag, false, usage), field)
}

// list is for a flag that may be repeated.
func (s *settings[T]) list(flag, shorthand, usage string, apply func(T, []string) error) {
	values := s.flags.StringArrayP(flag, shorthand, nil, usage)
	s.on(flag, func(obj T) error { return apply(obj, *values) })
}

// given reports whether any of the flags was.
func (s *settings[T]) given() bool {
	return slices.ContainsFunc(s.edits, func(e edit[T]) bool { return s.flags.Changed(e.flag) })
}

func (s *settings[T]) apply(obj T) error {
	for _, e := range s.edits {
		if !s.flags.Changed(e.flag) {
			continue
		}
		if err := e.apply(obj); err != nil {
			return usagef("--%s: %v", e.flag, err)
		}
	}
	return nil
}

// metadata adds --labels and --annotation.
func (s *settings[T]) metadata() {
	s.list("labels", "", "labels, as KEY=VALUE,...; KEY- removes one", func(obj T, values []string) error {
		labels, err := mergePairs(obj.GetLabels(), splitCommas(values))
		obj.SetLabels(labels)
		return err
	})
	s.list("annotation", "", "an annotation, as KEY=VALUE; KEY- removes one (repeatable)", func(obj T, values []string) error {
		annotations, err := mergePairs(obj.GetAnnotations(), values)
		obj.SetAnnotations(annotations)
		return err
	})
}

// sizing adds the flags for CPU and memory.
func (s *settings[T]) sizing(field func(T) *corev1.ResourceRequirements) {
	for _, f := range []struct {
		flag, usage, unit string
		name              corev1.ResourceName
	}{
		{"mincpu", "CPU to reserve, in millicores", "m", corev1.ResourceCPU},
		{"maxcpu", "CPU limit, in millicores", "m", corev1.ResourceCPU},
		{"minmemory", "memory to reserve, in MiB", "Mi", corev1.ResourceMemory},
		{"maxmemory", "memory limit, in MiB", "Mi", corev1.ResourceMemory},
	} {
		amount := s.flags.Uint32(f.flag, 0, f.usage)
		s.on(f.flag, func(obj T) error {
			list := &field(obj).Limits
			if strings.HasPrefix(f.flag, "min") {
				list = &field(obj).Requests
			}
			if *list == nil {
				*list = corev1.ResourceList{}
			}
			if (*list)[f.name] = resource.MustParse(fmt.Sprint(*amount, f.unit)); *amount == 0 {
				delete(*list, f.name)
			}
			return nil
		})
	}
}

func splitCommas(values []string) []string {
	return strings.FieldsFunc(strings.Join(values, ","), func(c rune) bool { return c == ',' })
}

// splitPair reads KEY=VALUE, or KEY- for a removal.
func splitPair(pair string) (key, value string, remove bool, err error) {
	key, value, ok := strings.Cut(pair, "=")
	if !ok {
		key, remove = strings.CutSuffix(pair, "-")
	}
	if key == "" || (!ok && !remove) {
		return "", "", false, fmt.Errorf("%q is not KEY=VALUE", pair)
	}
	return key, value, remove, nil
}

func mergePairs(into map[string]string, pairs []string) (map[string]string, error) {
	merged := map[string]string{}
	maps.Copy(merged, into)
	for _, pair := range pairs {
		key, value, remove, err := splitPair(pair)
		if err != nil {
			return nil, err
		}
		if merged[key] = value; remove {
			delete(merged, key)
		}
	}
	return merged, nil
}

// mergeVariables edits a list of variables, keeping its order.
func mergeVariables(env *[]corev1.EnvVar, pairs []string) error {
	for _, pair := range pairs {
		name, value, remove, err := splitPair(pair)
		if err != nil {
			return err
		}
		switch i := slices.IndexFunc(*env, func(v corev1.EnvVar) bool { return v.Name == name }); {
		case i >= 0 && remove:
			*env = slices.Delete(*env, i, i+1)
		case i >= 0:
			(*env)[i] = corev1.EnvVar{Name: name, Value: value}
		case !remove:
			*env = append(*env, corev1.EnvVar{Name: name, Value: value})
		}
	}
	return nil
}

// ensure returns what a pointer field points to, making it if need be.
func ensure[V any](field **V) *V {
	if *field == nil {
		*field = new(V)
	}
	return *field
}
