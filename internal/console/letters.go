package console

import (
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/client"
)

const mostLetters = 100

type lettersTab struct {
	Letters []v1.DeadLetter
	More    bool
	// Letter is set in their place when one was asked for.
	Letter *v1.DeadLetter
}

func loadLetters(p *functionPage) (any, error) {
	if id := p.Query.Get("id"); id != "" {
		get := p.api.DeadLetter
		if p.Query.Has("credentials") {
			get = p.api.DeadLetterWithCredentials
		}
		letter, err := get(p.ctx, p.Fn.Namespace, id)
		if err == nil && letter.Function != p.Fn.Name {
			err = apierrors.NewBadRequest("that dead letter is function " + letter.Function + "'s")
		}
		return lettersTab{Letter: &letter}, err
	}
	letters, err := p.api.DeadLetters(p.ctx, p.Fn.Namespace, client.DeadLetterOptions{Function: p.Fn.Name}, mostLetters+1)
	return lettersTab{Letters: letters[:min(len(letters), mostLetters)], More: len(letters) > mostLetters}, err
}

// Reason puts one of a dead letter's into words.
func (lettersTab) Reason(reason string) string {
	switch reason {
	case v1.DeadRetriesExhausted:
		return "Out of retries"
	case v1.DeadRejected:
		return "Rejected"
	case v1.DeadExpired:
		return "Expired"
	case v1.DeadOrphaned:
		return "Orphaned"
	case v1.DeadResultRefused:
		return "Result refused"
	}
	return reason
}

// chosenLetters selects the one that a form names, or all of the function's.
func (v *visit) chosenLetters() (namespace string, opts client.DeadLetterOptions) {
	namespace, opts.Function = v.function()
	opts.ID = v.Query.Get("id")
	return namespace, opts
}

func redrive(v *visit) error {
	namespace, opts := v.chosenLetters()
	n, err := v.api.RedriveDeadLetters(v.ctx, namespace, opts)
	if err != nil {
		return err
	}
	return v.say("Queued %s for delivery.", plural(n, "event"))
}

func purge(v *visit) error {
	namespace, opts := v.chosenLetters()
	n, err := v.api.PurgeDeadLetters(v.ctx, namespace, opts)
	if err != nil {
		return err
	}
	return v.say("Purged %s.", plural(n, "dead letter"))
}
