package console

import (
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/client"
)

const maxDeadLettersShown = 100

// deadLettersTab is the template data for the tab that shows a function's dead letters.
type deadLettersTab struct {
	// DeadLetters are the function's oldest dead letters, up to maxDeadLettersShown.
	DeadLetters []v1.DeadLetter
	// HasMore is true if the function has more dead letters than the list holds.
	HasMore bool
	// Selected is the dead letter that the "id" query parameter names. If it is set, the tab shows it instead of the list.
	Selected *v1.DeadLetter
}

func loadDeadLettersTab(page *functionPage) (any, error) {
	if id := page.Query.Get("id"); id != "" {
		selected, err := page.fetchDeadLetter(id)
		return deadLettersTab{Selected: &selected}, err
	}
	opts := client.DeadLetterOptions{Function: page.Function.Name}
	// Request one extra dead letter, to find out whether the list is complete.
	deadLetters, err := page.api.DeadLetters(page.ctx, page.Function.Namespace, opts, maxDeadLettersShown+1)
	return deadLettersTab{
		DeadLetters: deadLetters[:min(len(deadLetters), maxDeadLettersShown)],
		HasMore:     len(deadLetters) > maxDeadLettersShown,
	}, err
}

// fetchDeadLetter fetches one of the function's dead letters. The credentials and the query of the dead letter's
// request are redacted unless the page's URL has the "credentials" query parameter.
func (p *functionPage) fetchDeadLetter(id string) (v1.DeadLetter, error) {
	fetch := p.api.DeadLetter
	if p.Query.Has("credentials") {
		fetch = p.api.DeadLetterWithCredentials
	}
	deadLetter, err := fetch(p.ctx, p.Function.Namespace, id)
	if err != nil {
		return deadLetter, err
	}
	if deadLetter.Function != p.Function.Name {
		return deadLetter, apierrors.NewBadRequest("this dead letter belongs to another function, " + deadLetter.Function)
	}
	return deadLetter, nil
}

// ReasonLabel returns the text to show for a dead letter's reason code. It returns an unknown code unchanged.
func (deadLettersTab) ReasonLabel(reason string) string {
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

// selectedDeadLetters returns options that select the dead letter named by the "id" query parameter.
// Without that parameter, the options select all of the function's dead letters.
func (req *pageRequest) selectedDeadLetters() (namespace string, opts client.DeadLetterOptions) {
	namespace, function := req.functionInPath()
	return namespace, client.DeadLetterOptions{Function: function, ID: req.Query.Get("id")}
}

// redriveDeadLetters queues the selected dead letters to be delivered again.
func redriveDeadLetters(req *pageRequest) error {
	namespace, opts := req.selectedDeadLetters()
	queued, err := req.api.RedriveDeadLetters(req.ctx, namespace, opts)
	if err != nil {
		return err
	}
	return req.writeMessage("Queued %s for delivery.", formatPlural(queued, "event"))
}

// purgeDeadLetters permanently deletes the selected dead letters.
func purgeDeadLetters(req *pageRequest) error {
	namespace, opts := req.selectedDeadLetters()
	purged, err := req.api.PurgeDeadLetters(req.ctx, namespace, opts)
	if err != nil {
		return err
	}
	return req.writeMessage("Purged %s.", formatPlural(purged, "dead letter"))
}
