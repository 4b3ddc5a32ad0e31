package console

import (
	"cmp"
	"slices"
	"strings"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/client"
	"github.com/stokefn/stoke/internal/resource/condition"
	"github.com/stokefn/stoke/internal/resource/kind"
)

// versionsTab is the template data for the Versions tab.
type versionsTab struct {
	Versions []versionRow
	Aliases  []aliasRow
	Canaries []canaryCard
}

type aliasRow struct {
	*v1.FunctionAlias
	Health health
}

type versionRow struct {
	*v1.FunctionVersion
	// Health is the zero value if the version has no status to show.
	Health health
	// Aliases are the names of the aliases that send calls to the version.
	Aliases []string
	// PublishedNote is "Published", followed by the user's description if there is one.
	// It is empty if the version was not published.
	PublishedNote string
	// ButtonLabel is the label of the button that makes this version the serving version.
	// It is empty if the row has no such button.
	ButtonLabel string
}

// A canaryCard is the template data for a canary release. The canary is either between two versions of the function,
// or is a CanaryConfig that shifts a route's traffic.
type canaryCard struct {
	Title string
	// From and To name the old and the new destination of the calls.
	From, To string
	// Weight is the percentage of calls that go to the new destination.
	Weight int
	Health health
}

func loadVersionsTab(page *functionPage) (any, error) {
	fn := page.Function
	aliases, err := listObjects[*v1.FunctionAlias](page.pageRequest, fn.Namespace)
	if err != nil {
		return nil, err
	}
	aliases = slices.DeleteFunc(aliases, func(alias *v1.FunctionAlias) bool { return !kind.Uses(alias, kind.Function, fn.Name) })
	canaryConfigs, err := listObjects[*v1.CanaryConfig](page.pageRequest, fn.Namespace)
	if err != nil {
		return nil, err
	}
	aliasHealth, err := page.fetchHealthReport(fn.Namespace, client.HealthOptions{Kind: kind.FunctionAlias.Name})
	if err != nil {
		return nil, err
	}

	tab := versionsTab{Canaries: describeCanaries(fn, canaryConfigs)}
	for _, alias := range aliases {
		tab.Aliases = append(tab.Aliases, aliasRow{FunctionAlias: alias, Health: aliasHealth.healthOf(alias)})
	}
	servingSequence := page.servingSequence()
	for _, version := range page.versionsNewestFirst() {
		tab.Versions = append(tab.Versions, page.describeVersion(version, servingSequence, aliases))
	}
	return tab, nil
}

// servingSequence returns the sequence number of the function's serving version, or 0 if no version is serving.
func (p *functionPage) servingSequence() int64 {
	for _, version := range p.History.Items {
		if version.Name == p.Function.Status.Version {
			return version.Spec.Sequence
		}
	}
	return 0
}

func (p *functionPage) describeVersion(version *v1.FunctionVersion, servingSequence int64, aliases []*v1.FunctionAlias) versionRow {
	row := versionRow{FunctionVersion: version}
	var canRollBack bool
	row.Health, canRollBack = p.versionStatus(version)
	if canRollBack {
		row.ButtonLabel = "Roll back"
		if version.Spec.Sequence > servingSequence {
			row.ButtonLabel = "Roll forward"
		}
	}
	if description, isPublished := version.Annotations[v1.PublishedAnnotation]; isPublished {
		row.PublishedNote = strings.TrimSuffix("Published: "+description, ": ")
	}
	for _, alias := range aliases {
		if alias.Status.ResolvedVersion == version.Name || alias.Status.SecondaryVersion == version.Name {
			row.Aliases = append(row.Aliases, alias.Name)
		}
	}
	return row
}

// versionStatus returns the badge for a version, and reports whether the user can roll back or forward to the version.
func (p *functionPage) versionStatus(version *v1.FunctionVersion) (badge health, canRollBack bool) {
	status := &p.Function.Status
	ready := condition.Ready(version)
	isInCanary := status.Canary != nil && status.Canary.Version == version.Name && status.Canary.Status == v1.CanaryPending
	switch {
	case version.Name == status.Version:
		// The serving version is the rollback target while a later change has not taken effect.
		// Rolling back to the serving version then abandons that change.
		return health{Severity: severityGood, Label: "Serving"}, p.History.RollbackTarget == version.Name
	case isInCanary:
		return health{Severity: severityBusy, Label: "Canary"}, false
	case ready.Reason == v1.ReasonCanaryFailed:
		return health{Severity: severityWarn, Label: "Canary failed", Message: ready.Message}, true
	case ready.IsFalse():
		return health{Severity: severityBad, Label: "Failed to load", Message: ready.Message}, false
	case !ready.IsTrue() && version.Name == status.LatestVersion:
		return health{Severity: severityBusy, Label: "Loading"}, false
	}
	return health{}, true
}

// describeCanaries returns a card for the canary in the function's status, if there is such a canary.
// It also returns a card for each CanaryConfig that shifts traffic to or from the function.
func describeCanaries(fn *v1.Function, configs []*v1.CanaryConfig) []canaryCard {
	var cards []canaryCard
	if canary := fn.Status.Canary; canary != nil {
		cards = append(cards, canaryCard{
			Title:  "Release of " + shortVersion(canary.Version),
			From:   shortVersion(fn.Status.Version),
			To:     shortVersion(canary.Version),
			Weight: canary.Weight,
			Health: canaryHealth(canary.CanaryProgress),
		})
	}
	for _, config := range configs {
		isDestination := kind.ParseCallee(config.Spec.NewFunction).Function == fn.Name
		isSource := kind.ParseCallee(config.Spec.OldFunction).Function == fn.Name
		if !isDestination && !isSource {
			continue
		}
		card := canaryCard{
			Title:  config.Name + ", on route " + config.Spec.Trigger,
			From:   config.Spec.OldFunction,
			To:     config.Spec.NewFunction,
			Weight: config.Status.Weight,
			Health: canaryHealth(config.Status.CanaryProgress),
		}
		card.Health.Message = cmp.Or(card.Health.Message, condition.Ready(config).Message)
		cards = append(cards, card)
	}
	return cards
}

func canaryHealth(progress v1.CanaryProgress) health {
	result := health{Message: progress.Message}
	switch progress.Status {
	case v1.CanarySucceeded:
		result.setBadge(severityGood, "Promoted")
	case v1.CanaryFailed:
		result.setBadge(severityWarn, "Rolled back")
	case v1.CanaryAborted:
		result.setBadge(severityIdle, "Aborted")
	default:
		result.setBadge(severityBusy, "Running")
	}
	return result
}
