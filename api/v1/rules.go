package v1

import (
	"fmt"
	"regexp"
	"slices"

	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

var (
	specPath   = field.NewPath("spec")
	hexSHA256  = regexp.MustCompile(`^[0-9a-f]{64}$`)
	shortName  = apivalidation.NameIsDNSLabel
	dottedName = apivalidation.NameIsDNSSubdomain
)

// problems collects what is wrong with an object.
type problems field.ErrorList

func checkMeta(meta *metav1.ObjectMeta, name apivalidation.ValidateNameFunc) problems {
	return problems(apivalidation.ValidateObjectMeta(meta, true, name, field.NewPath("metadata")))
}

func (p *problems) invalid(path *field.Path, value any, why string) {
	*p = append(*p, field.Invalid(path, value, why))
}

func (p *problems) required(path *field.Path, value string) {
	if value == "" {
		*p = append(*p, field.Required(path, ""))
	}
}

func (p *problems) notNegative(path *field.Path, value int) {
	if value < 0 {
		p.invalid(path, value, "must not be negative")
	}
}

func (p *problems) between(path *field.Path, value, least, most int) {
	if value < least || value > most {
		p.invalid(path, value, fmt.Sprintf("must be between %d and %d", least, most))
	}
}

// seconds refuses a time that would overflow a time.Duration.
func (p *problems) seconds(path *field.Path, value int) {
	const year = 365 * 24 * 60 * 60
	if value < 0 || value > 10*year {
		p.invalid(path, value, "must be a number of seconds between 0 and ten years")
	}
}

func (p *problems) oneOf(path *field.Path, value string, allowed ...string) {
	if !slices.Contains(allowed, value) {
		*p = append(*p, field.NotSupported(path, value, allowed))
	}
}

func (p *problems) reference(path *field.Path, ref Reference, namespace string) {
	p.required(path.Child("name"), ref.Name)
	if ref.Namespace != namespace {
		p.invalid(path.Child("namespace"), ref.Namespace, "must be the object's own namespace, "+namespace)
	}
}

// fill sets a field that was left out.
func fill[T comparable](field *T, value T) {
	var zero T
	if *field == zero {
		*field = value
	}
}
