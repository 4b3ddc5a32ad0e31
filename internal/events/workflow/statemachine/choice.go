package statemachine

import (
	"encoding/json"
	"math/big"
	"slices"

	"k8s.io/apimachinery/pkg/api/resource"

	v1 "github.com/stokefn/stoke/api/v1"
)

// choose returns the state that follows a Choice, or "" if there is none.
func choose(state v1.WorkflowState, document any) string {
	for _, rule := range state.Choices {
		if matches(rule, document) {
			return rule.Next
		}
	}
	return state.Default
}

func matches(rule v1.ChoiceRule, document any) bool {
	passes := func(test v1.ChoiceTest) bool { return passes(test, document) }
	fails := func(test v1.ChoiceTest) bool { return !passes(test) }
	switch {
	case len(rule.And) > 0:
		return !slices.ContainsFunc(rule.And, fails)
	case len(rule.Or) > 0:
		return slices.ContainsFunc(rule.Or, passes)
	case rule.Not != nil:
		return fails(*rule.Not)
	}
	return passes(rule.ChoiceTest)
}

func passes(test v1.ChoiceTest, document any) bool {
	values := parsePath(test.Variable).Matches(document)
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
