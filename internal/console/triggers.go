package console

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/client"
	"github.com/stokefn/stoke/internal/resource/kind"
)

// A triggerRow is one row of the Triggers tab. It describes a trigger of any kind.
type triggerRow struct {
	Kind, Name string
	// Source is where the trigger's calls come from, such as a URL, a schedule or a topic.
	Source string
	Health health
	// Details are short phrases that the page shows below the source, such as "Needs a token".
	Details []string
	// RunsURL links to the runs of a state machine. It is empty for a trigger.
	RunsURL string
}

// loadTriggersTab returns a row for each trigger and each state machine that calls the function.
func loadTriggersTab(page *functionPage) (any, error) {
	var rows []triggerRow
	for _, triggerKind := range kind.Triggers {
		prototype := triggerKind.New()
		prototype.SetNamespace(page.Function.Namespace)
		list, err := page.api.Like(prototype).List(page.ctx, client.ListOptions{})
		if err != nil {
			return nil, err
		}
		for _, trigger := range list.Items {
			if !kind.Uses(trigger, kind.Function, page.Function.Name) {
				continue
			}
			row, err := page.describeTrigger(trigger)
			if err != nil {
				return nil, err
			}
			rows = append(rows, row)
		}
	}
	stateMachines, err := page.describeStateMachines()
	return append(rows, stateMachines...), err
}

// describeStateMachines returns a row for each Workflow resource that has a Task which calls the function.
func (p *functionPage) describeStateMachines() ([]triggerRow, error) {
	workflows, err := listObjects[*v1.Workflow](p.pageRequest, p.Function.Namespace)
	if err != nil {
		return nil, err
	}
	var rows []triggerRow
	for _, workflow := range workflows {
		if !kind.Uses(workflow, kind.Function, p.Function.Name) {
			continue
		}
		workflowHealth, err := p.fetchHealthOf(workflow)
		if err != nil {
			return nil, err
		}
		rows = append(rows, triggerRow{
			Kind:    "State machine",
			Name:    workflow.Name,
			Health:  workflowHealth,
			RunsURL: workflowRunsURL(workflow.Namespace, workflow.Name),
		})
	}
	return rows, nil
}

// describeTrigger returns the row for a trigger of any kind.
// Routes, timers, message queue triggers and watches get extra details that are specific to their kind.
func (p *functionPage) describeTrigger(trigger v1.Object) (triggerRow, error) {
	triggerHealth, err := p.fetchHealthOf(trigger)
	if err != nil {
		return triggerRow{}, err
	}
	noun := kind.Of(trigger).Noun
	row := triggerRow{
		Kind:   strings.ToUpper(noun[:1]) + noun[1:],
		Name:   trigger.GetName(),
		Source: kind.Source(trigger),
		Health: triggerHealth,
	}
	switch trigger := trigger.(type) {
	case *v1.HTTPTrigger:
		row.Source, err = p.api.RouteURL(p.ctx, trigger.Namespace, trigger.Name)
		if err != nil {
			return triggerRow{}, err
		}
		row.Details = routeDetails(&trigger.Spec)
		if certificate := meta.FindStatusCondition(trigger.Status.Conditions, v1.ConditionCertificate); certificate != nil {
			row.Details = append(row.Details, "TLS: "+certificate.Message)
		}
	case *v1.TimeTrigger:
		row.Details = timerDetails(&trigger.Status)
	case *v1.MessageQueueTrigger:
		row.Kind = "Queue"
		row.Source = trigger.Spec.Topic
		row.Details = []string{strings.Replace(trigger.Spec.MessageQueueType, v1.QueueBuiltIn, "Built-in topic", 1)}
		row.addConsumerStatus(&trigger.Status)
	case *v1.KubernetesWatchTrigger:
		row.addConsumerStatus(&trigger.Status)
	}
	row.Details = append(row.Details, targetDetails(kind.Target(trigger))...)
	return row, nil
}

// targetDetails describes the version or alias that a trigger is pinned to, and how the trigger splits calls between functions.
func targetDetails(target *v1.FunctionReference) []string {
	var details []string
	if pinned := cmp.Or(target.Version, target.Alias); pinned != "" {
		details = append(details, "Pinned to "+pinned)
	}
	for _, name := range slices.Sorted(maps.Keys(target.FunctionWeights)) {
		details = append(details, fmt.Sprintf("%d%% to %s", target.FunctionWeights[name], name))
	}
	return details
}

func routeDetails(spec *v1.HTTPTriggerSpec) []string {
	details := []string{describeMethods(spec)}
	if spec.Prefix != "" {
		details = append(details, "Includes subpaths")
	}
	if spec.RequireToken {
		details = append(details, "Needs a token")
	}
	if spec.RateLimit != "" {
		details = append(details, "Limited to "+string(spec.RateLimit))
	}
	if spec.InvocationMode == v1.InvokeAsync {
		details = append(details, "Asynchronous")
	}
	return details
}

// describeMethods lists the HTTP methods in a route's Methods and Method fields, sorted and without duplicates.
func describeMethods(spec *v1.HTTPTriggerSpec) string {
	methods := strings.Fields(strings.Join(spec.Methods, " ") + " " + spec.Method)
	if len(methods) == 0 {
		return "Any method"
	}
	slices.Sort(methods)
	return strings.Join(slices.Compact(methods), ", ")
}

func timerDetails(status *v1.TimeTriggerStatus) []string {
	var details []string
	if !status.NextRun.IsZero() {
		details = append(details, "Next run "+formatRelativeTime(status.NextRun.Time))
	}
	if last := status.LastRun; last != nil {
		details = append(details, "Last run "+strings.ToLower(last.Result)+" "+formatRelativeTime(last.Time.Time))
	}
	return details
}

// addConsumerStatus adds the number of waiting messages to the row's details.
// It also shows the consumer's last error, unless the row already has a health message.
func (r *triggerRow) addConsumerStatus(status *v1.ConsumerStatus) {
	r.Details = append(r.Details, formatCount(status.Lag)+" waiting")
	if status.LastError != "" && r.Health.Message == "" {
		r.Health.Message = "Last error, " + formatRelativeTime(status.LastErrorTime.Time) + ": " + status.LastError
	}
}
