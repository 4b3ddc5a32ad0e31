package console

import (
	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/client"
	"github.com/stokefn/stoke/internal/resource/kind"
)

// A severity is how much attention a status needs. A higher value needs more attention.
// The severity sets the colour of the status on a page.
type severity int

const (
	severityIdle severity = iota
	severityGood
	severityBusy
	severityWarn
	severityBad
)

// String returns the name of the CSS class for the severity.
func (s severity) String() string {
	return [...]string{"idle", "good", "busy", "warn", "bad"}[s]
}

// severityByLevel maps each level of [v1.Health] to a severity.
var severityByLevel = map[string]severity{
	v1.HealthIdle:     severityIdle,
	v1.HealthOK:       severityGood,
	v1.HealthPending:  severityBusy,
	v1.HealthDegraded: severityWarn,
	v1.HealthOutdated: severityWarn,
	v1.HealthFailing:  severityBad,
}

// A health is the status of an object, which a page shows as a coloured badge.
type health struct {
	Severity severity
	// Label is the text of the badge, such as "Failing".
	Label string
	// Message explains the status. It is usually empty if the object is healthy.
	Message string
}

// NeedsAttention reports whether the status is a warning or a failure.
func (h health) NeedsAttention() bool {
	return h.Severity >= severityWarn
}

// setBadge replaces the severity and the label, and keeps the message.
func (h *health) setBadge(severity severity, label string) {
	h.Severity = severity
	h.Label = label
}

// A healthReport holds the health of a set of objects, as the API returned it.
type healthReport map[objectKey]health

type objectKey struct {
	kind, namespace, name string
}

// healthOf returns an object's health. An object that is missing from the report was created after the
// report was fetched, so its health is "Pending".
func (r healthReport) healthOf(obj v1.Object) health {
	key := objectKey{kind.Of(obj).Name, obj.GetNamespace(), obj.GetName()}
	if found, ok := r[key]; ok {
		return found
	}
	return health{Severity: severityBusy, Label: "Pending"}
}

func (req *pageRequest) fetchHealthReport(namespace string, opts client.HealthOptions) (healthReport, error) {
	items, err := req.api.Health(req.ctx, namespace, opts)
	report := healthReport{}
	for _, item := range items {
		key := objectKey{item.Kind, item.Namespace, item.Name}
		report[key] = health{Severity: severityByLevel[item.Level], Label: item.Summary, Message: item.Message}
	}
	return report, err
}

// fetchHealthOf fetches the health of one object from the API.
func (req *pageRequest) fetchHealthOf(obj v1.Object) (health, error) {
	opts := client.HealthOptions{Kind: kind.Of(obj).Name, Name: obj.GetName()}
	report, err := req.fetchHealthReport(obj.GetNamespace(), opts)
	return report.healthOf(obj), err
}

// isErrorRateHigh reports whether at least 1% of the requests failed. Pages show such an error rate in red.
func isErrorRateHigh(errors, requests int64) bool {
	return errors > 0 && errors*100 >= requests
}
