package v1

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/stokefn/stoke/internal/resource/docpath"
)

// This file validates a Workflow.

const (
	maxStates       = 100
	maxBranchStates = 20
	maxBranches     = 10
	maxTaskAttempts = 10
	// MaxMapItems is the longest list that a Map takes.
	MaxMapItems = 100
)

var stateName = regexp.MustCompile(`^[A-Za-z0-9_-]{1,64}$`)

// fieldsOfType lists the fields that each type of state may have.
var fieldsOfType = map[string][]string{
	StateTask:     {"function", "timeout", "retry", "catch", "inputPath", "resultPath", "outputPath", "next", "end"},
	StateChoice:   {"choices", "default"},
	StateParallel: {"branches", "maxConcurrency", "catch", "inputPath", "resultPath", "outputPath", "next", "end"},
	StateMap:      {"branches", "itemsPath", "maxConcurrency", "catch", "inputPath", "resultPath", "outputPath", "next", "end"},
	StateWait:     {"duration", "next", "end"},
	StateSucceed:  {},
	StateFail:     {},
}

// Validate implements [Object].
func (w *Workflow) Validate() field.ErrorList {
	p := checkMetadata(&w.ObjectMeta, validateDNSLabel)
	spec := &w.Spec
	p.checkStates(specPath, spec, false)
	p.checkWorkflowRetry(specPath.Child("defaultRetry"), spec.DefaultRetry)
	p.checkPositiveDuration(specPath.Child("timeout"), spec.Timeout)
	if retention := spec.HistoryRetention; retention != nil {
		p.checkPositiveDuration(specPath.Child("historyRetention", "maxAge"), retention.MaxAge)
		if retention.MaxCount != nil && *retention.MaxCount < 1 {
			p.addInvalid(specPath.Child("historyRetention", "maxCount"), *retention.MaxCount, "must be at least 1")
		}
	}
	return field.ErrorList(p)
}

// checkStates checks the states of a workflow, or of a branch.
func (p *problems) checkStates(path *field.Path, spec *WorkflowSpec, isBranch bool) {
	maxCount := maxStates
	if isBranch {
		maxCount = maxBranchStates
	}
	if len(spec.States) == 0 || len(spec.States) > maxCount {
		p.addInvalid(path.Child("states"), len(spec.States), fmt.Sprintf("must have between 1 and %d states", maxCount))
		return
	}
	earlierProblems := len(*p)
	p.checkStateExists(path.Child("startAt"), spec, spec.StartAt)
	for _, name := range slices.Sorted(maps.Keys(spec.States)) {
		statePath := path.Child("states", name)
		state := spec.States[name]
		if !stateName.MatchString(name) {
			p.addInvalid(path.Child("states"), name, "a state's name must be 1 to 64 letters, digits, '_' and '-'")
		}
		if isBranch && (state.Type == StateParallel || state.Type == StateMap) {
			p.addInvalid(statePath.Child("type"), state.Type, "a branch cannot hold a Parallel or a Map; call another workflow from a Task")
			continue
		}
		p.checkWorkflowState(statePath, &state)
		for _, transition := range state.Transitions() {
			p.checkStateExists(statePath.Child(transition.Field), spec, transition.To)
		}
	}
	// Any earlier problem can make states seem unreachable.
	if len(*p) == earlierProblems {
		p.checkReachable(path, spec)
	}
}

func (p *problems) checkStateExists(path *field.Path, spec *WorkflowSpec, name string) {
	if _, exists := spec.States[name]; !exists {
		p.addInvalid(path, name, "must name one of the states")
	}
}

// A Transition is a way from one state to another.
//
// +kubebuilder:object:generate=false
type Transition struct {
	// Field is the field of the first state that names the other state, such as catch[0].next.
	Field string
	// Label describes when the transition is taken. It is empty for a state's next.
	Label string
	To    string
}

// Transitions lists the ways out of a state.
func (s *BranchState) Transitions() []Transition {
	var transitions []Transition
	if s.Next != "" {
		transitions = append(transitions, Transition{Field: "next", To: s.Next})
	}
	for i, rule := range s.Choices {
		transitions = append(transitions, Transition{Field: fmt.Sprintf("choices[%d].next", i), Label: fmt.Sprint("rule ", i+1), To: rule.Next})
	}
	if s.Default != "" {
		transitions = append(transitions, Transition{Field: "default", Label: "default", To: s.Default})
	}
	for i, catch := range s.Catch {
		transitions = append(transitions, Transition{Field: fmt.Sprintf("catch[%d].next", i), Label: catch.ErrorType, To: catch.Next})
	}
	return transitions
}

func (p *problems) checkReachable(path *field.Path, spec *WorkflowSpec) {
	reached := []string{spec.StartAt}
	canEnd := false
	for i := 0; i < len(reached); i++ {
		state := spec.States[reached[i]]
		canEnd = canEnd || state.IsEnding()
		for _, transition := range state.Transitions() {
			if !slices.Contains(reached, transition.To) {
				reached = append(reached, transition.To)
			}
		}
	}
	for _, name := range sets.List(sets.KeySet(spec.States).Delete(reached...)) {
		*p = append(*p, field.Forbidden(path.Child("states", name), "the state is unreachable, since no state leads to it"))
	}
	if !canEnd {
		*p = append(*p, field.Required(path.Child("states"), "an ending: a state with end: true, a Succeed or a Fail"))
	}
}

func (p *problems) checkWorkflowState(path *field.Path, state *WorkflowState) {
	allowedFields, isKnownType := fieldsOfType[state.Type]
	if !isKnownType {
		p.checkOneOf(path.Child("type"), state.Type, slices.Sorted(maps.Keys(fieldsOfType))...)
		return
	}
	setFields := docpath.Decode(docpath.Encode(state)).(map[string]any)
	for _, name := range slices.Sorted(maps.Keys(setFields)) {
		if name != "type" && !slices.Contains(allowedFields, name) {
			*p = append(*p, field.Forbidden(path.Child(name), "a "+state.Type+" does not have this field"))
		}
	}
	if slices.Contains(allowedFields, "next") && (state.Next != "") == state.End {
		*p = append(*p, field.Required(path, "exactly one of next and end: true"))
	}
	p.checkDocumentPath(path.Child("inputPath"), state.InputPath)
	p.checkResultPath(path.Child("resultPath"), state.ResultPath)
	p.checkDocumentPath(path.Child("outputPath"), state.OutputPath)
	p.checkCatches(path.Child("catch"), state.Catch)

	switch state.Type {
	case StateTask:
		p.checkSingleFunction(path.Child("function"), cmp.Or(state.Function, &FunctionReference{Type: ReferenceByName}))
		p.checkPositiveDuration(path.Child("timeout"), state.Timeout)
		if state.Timeout != nil && state.Timeout.Duration > MaxDelay {
			p.addInvalid(path.Child("timeout"), state.Timeout.Duration.String(), "must be at most a year")
		}
		p.checkWorkflowRetry(path.Child("retry"), state.Retry)
	case StateWait:
		if state.Duration == nil || state.Duration.Duration <= 0 || state.Duration.Duration > MaxDelay {
			*p = append(*p, field.Required(path.Child("duration"), "a duration of more than zero, and at most a year"))
		}
	case StateChoice:
		p.checkChoices(path.Child("choices"), state.Choices)
	case StateParallel, StateMap:
		p.checkBranches(path, state)
	}
}

func (p *problems) checkBranches(path *field.Path, state *WorkflowState) {
	if state.Type == StateMap {
		p.checkRequired(path.Child("itemsPath"), state.ItemsPath)
		p.checkDocumentPath(path.Child("itemsPath"), state.ItemsPath)
	}
	p.checkNotNegative(path.Child("maxConcurrency"), state.MaxConcurrency)
	switch count := len(state.Branches); {
	case state.Type == StateMap && count != 1:
		p.addInvalid(path.Child("branches"), count, "a Map must have exactly one branch")
	case count < 1 || count > maxBranches:
		p.addInvalid(path.Child("branches"), count, fmt.Sprintf("must have between 1 and %d branches", maxBranches))
	default:
		for i, branch := range state.Branches {
			p.checkStates(path.Child("branches").Index(i), branch.Spec(), true)
		}
	}
}

var builtInErrorTypes = []string{
	ErrorAll, ErrorFunction, ErrorPermanent, ErrorTimeout, ErrorInvalidPath, ErrorBranchFailed, ErrorNoChoiceMatched, ErrorFailState,
}

func (p *problems) checkCatches(path *field.Path, catches []WorkflowCatch) {
	seen := sets.New[string]()
	for i, catch := range catches {
		p.checkRequired(path.Index(i).Child("errorType"), catch.ErrorType)
		if strings.HasPrefix(strings.ToLower(catch.ErrorType), "fission.") && !slices.Contains(builtInErrorTypes, catch.ErrorType) {
			*p = append(*p, field.NotSupported(path.Index(i).Child("errorType"), catch.ErrorType, builtInErrorTypes))
		}
		p.checkResultPath(path.Index(i).Child("resultPath"), catch.ResultPath)
		if seen.Has(catch.ErrorType) {
			*p = append(*p, field.Duplicate(path.Index(i).Child("errorType"), catch.ErrorType))
		}
		seen.Insert(catch.ErrorType)
	}
}

func (p *problems) checkChoices(path *field.Path, rules []ChoiceRule) {
	if len(rules) == 0 {
		*p = append(*p, field.Required(path, "at least one rule"))
	}
	for i, rule := range rules {
		rulePath := path.Index(i)
		isTest := rule.ChoiceTest != ChoiceTest{}
		if countTrue(isTest, len(rule.And) > 0, len(rule.Or) > 0, rule.Not != nil) != 1 {
			*p = append(*p, field.Required(rulePath, "either a test, or exactly one of 'and', 'or' and 'not'"))
			continue
		}
		if isTest {
			p.checkChoiceTest(rulePath, &rule.ChoiceTest)
		}
		for j := range rule.And {
			p.checkChoiceTest(rulePath.Child("and").Index(j), &rule.And[j])
		}
		for j := range rule.Or {
			p.checkChoiceTest(rulePath.Child("or").Index(j), &rule.Or[j])
		}
		if rule.Not != nil {
			p.checkChoiceTest(rulePath.Child("not"), rule.Not)
		}
	}
}

func (p *problems) checkChoiceTest(path *field.Path, test *ChoiceTest) {
	p.checkRequired(path.Child("variable"), test.Variable)
	p.checkDocumentPath(path.Child("variable"), test.Variable)
	comparisons := countTrue(test.StringEquals != nil, test.BooleanEquals != nil, test.IsPresent != nil, test.IsNull != nil,
		test.NumericEquals != nil, test.NumericGreaterThan != nil, test.NumericLessThan != nil)
	if comparisons != 1 {
		const names = "stringEquals, booleanEquals, numericEquals, numericGreaterThan, numericLessThan, isPresent and isNull"
		*p = append(*p, field.Required(path, "exactly one of "+names))
	}
}

func countTrue(values ...bool) int {
	return len(slices.DeleteFunc(values, func(value bool) bool { return !value }))
}

func (p *problems) checkDocumentPath(path *field.Path, text string) {
	if _, err := docpath.Parse(text); err != nil {
		p.addInvalid(path, text, err.Error())
	}
}

func (p *problems) checkResultPath(path *field.Path, text string) {
	parsed, err := docpath.Parse(text)
	if err != nil {
		p.addInvalid(path, text, err.Error())
	} else if !parsed.IsSingular() {
		p.addInvalid(path, text, "must name one place, with no wildcard or filter")
	}
}

func (p *problems) checkWorkflowRetry(path *field.Path, retry *WorkflowRetry) {
	if retry == nil {
		return
	}
	p.checkRange(path.Child("maxAttempts"), cmp.Or(retry.MaxAttempts, 1), 1, maxTaskAttempts)
	p.checkUpToAWeek(path.Child("backoffBase"), retry.BackoffBase)
	p.checkUpToAWeek(path.Child("backoffCap"), retry.BackoffCap)
}

func (p *problems) checkPositiveDuration(path *field.Path, d *metav1.Duration) {
	if d != nil && d.Duration <= 0 {
		p.addInvalid(path, d.Duration.String(), "must be more than zero")
	}
}
