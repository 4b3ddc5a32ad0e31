package statemachine

import (
	"cmp"
	"encoding/json"
	"math/big"
	"slices"

	"k8s.io/apimachinery/pkg/api/resource"

	v1 "github.com/stokefn/stoke/api/v1"
)

// choose returns the state that follows a Choice, or "" if there is none.
func choose(state v1.WorkflowState, document any) (string, error) {
	var err error
	isPassed := func(test v1.ChoiceTest) bool {
		values, readErr := parsePath(test.Variable).Matches(document)
		err = cmp.Or(err, readErr)
		return passes(test, values)
	}
	for _, rule := range state.Choices {
		if matches(rule, isPassed) {
			return rule.Next, err
		}
	}
	return state.Default, err
}

func matches(rule v1.ChoiceRule, isPassed func(v1.ChoiceTest) bool) bool {
	isFailed := func(test v1.ChoiceTest) bool { return !isPassed(test) }
	switch {
	case len(rule.And) > 0:
		return !slices.ContainsFunc(rule.And, isFailed)
	case len(rule.Or) > 0:
		return slices.ContainsFunc(rule.Or, isPassed)
	case rule.Not != nil:
		return isFailed(*rule.Not)
	}
	return isPassed(rule.ChoiceTest)
}

// passes reports whether the values of a test's variable pass that test.
func passes(test v1.ChoiceTest, values []any) bool {
	switch {
	case test.IsPresent != nil:
		return *test.IsPresent == (len(values) > 0)
	case test.IsNull != nil:
		return *test.IsNull == slices.Contains(values, nil)
	}
	return slices.ContainsFunc(values, func(value any) bool { return compares(test, value) })
}

// compares reports whether a value passes a comparison. A value of another type does not.
func compares(test v1.ChoiceTest, value any) bool {
	switch value := value.(type) {
	case string:
		return test.StringEquals != nil && value == *test.StringEquals
	case bool:
		return test.BooleanEquals != nil && value == *test.BooleanEquals
	case json.Number:
		const less, equal, greater = -1, 0, 1
		return hasOrder(value, test.NumericLessThan, less) ||
			hasOrder(value, test.NumericEquals, equal) ||
			hasOrder(value, test.NumericGreaterThan, greater)
	}
	return false
}

// hasOrder reports whether comparing a number with a quantity gives an order. It is false for a nil quantity.
func hasOrder(number json.Number, quantity *resource.Quantity, order int) bool {
	if quantity == nil {
		return false
	}
	// This precision tells apart any two numbers of up to 70 digits.
	const bits = 256
	copied := quantity.DeepCopy() // AsDec changes its receiver, which other runs share.
	left, isLeftValid := new(big.Float).SetPrec(bits).SetString(number.String())
	right, isRightValid := new(big.Float).SetPrec(bits).SetString(copied.AsDec().String())
	return isLeftValid && isRightValid && left.Cmp(right) == order
}
