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
	specPath  = field.NewPath("spec")
	hexSHA256 = regexp.MustCompile(`^[0-9a-f]{64}$`)

	// A DNS label has no dots and at most 63 characters. A DNS subdomain may have dots, and at most 253 characters.
	validateDNSLabel     = apivalidation.NameIsDNSLabel
	validateDNSSubdomain = apivalidation.NameIsDNSSubdomain
)

// problems collects the validation errors of an object. Each of its check methods adds an error if a value is
// invalid.
type problems field.ErrorList

// checkMetadata validates an object's metadata, and returns the errors as the start of the object's list of
// problems.
func checkMetadata(meta *metav1.ObjectMeta, validateName apivalidation.ValidateNameFunc) problems {
	return problems(apivalidation.ValidateObjectMeta(meta, true, validateName, field.NewPath("metadata")))
}

func (p *problems) addInvalid(path *field.Path, value any, detail string) {
	*p = append(*p, field.Invalid(path, value, detail))
}

func (p *problems) checkRequired(path *field.Path, value string) {
	if value == "" {
		*p = append(*p, field.Required(path, ""))
	}
}

func (p *problems) checkNotNegative(path *field.Path, value int) {
	if value < 0 {
		p.addInvalid(path, value, "must not be negative")
	}
}

func (p *problems) checkRange(path *field.Path, value, low, high int) {
	if value < low || value > high {
		p.addInvalid(path, value, fmt.Sprintf("must be between %d and %d", low, high))
	}
}

// checkSeconds checks that a number of seconds is not negative, and is small enough not to overflow a
// time.Duration.
func (p *problems) checkSeconds(path *field.Path, value int) {
	const year = 365 * 24 * 60 * 60
	if value < 0 || value > 10*year {
		p.addInvalid(path, value, "must be a number of seconds between 0 and ten years")
	}
}

func (p *problems) checkOneOf(path *field.Path, value string, allowed ...string) {
	if !slices.Contains(allowed, value) {
		*p = append(*p, field.NotSupported(path, value, allowed))
	}
}

func (p *problems) checkReference(path *field.Path, ref Reference, namespace string) {
	p.checkRequired(path.Child("name"), ref.Name)
	if ref.Namespace != namespace {
		p.addInvalid(path.Child("namespace"), ref.Namespace, "must be the object's own namespace, "+namespace)
	}
}

// setDefault sets a field to value if the field has its zero value.
func setDefault[T comparable](field *T, value T) {
	var zero T
	if *field == zero {
		*field = value
	}
}
