package statemachine_test

import (
	"testing"

	"github.com/stokefn/stoke/internal/stoketest"
)

func TestARuleMatchesOnlyValuesOfItsType(t *testing.T) {
	const (
		isOne      = "{variable: $.v, numericEquals: 1}"
		isTwo      = "{variable: $.v, numericEquals: 2}"
		isPositive = "{variable: $.v, numericGreaterThan: 0}"
		missing    = ""
	)
	for rule, values := range map[string]struct{ matching, others []string }{
		"variable: $.v, stringEquals: '1'":    {[]string{`"1"`}, []string{`1`, `"11"`, `["1"]`, `null`, missing}},
		"variable: $.v, stringEquals: ''":     {[]string{`""`}, []string{`null`, missing}},
		"variable: $.v, booleanEquals: false": {[]string{`false`}, []string{`true`, `"false"`, `0`, `null`, missing}},
		"variable: $.v, numericEquals: 0":     {[]string{`0`, `-0.0`}, []string{`"0"`, `false`, `null`, missing, `1e-400`}},
		"variable: $.v, numericEquals: 0.1":   {[]string{`0.1`, `0.10`, `1e-1`}, []string{`0.10000000000000000001`}},
		"variable: $.v, numericEquals: '1k'":  {[]string{`1000`}, []string{`1024`}},

		"variable: $.v, numericEquals: 9007199254740993": {[]string{`9007199254740993`}, []string{`9007199254740992`}},
		"variable: $.v, numericGreaterThan: '99.5'":      {[]string{`99.51`, `1e400`}, []string{`99.5`, `-100`, `"100"`, missing}},
		"variable: $.v, numericLessThan: -1.5":           {[]string{`-2`}, []string{`-1.5`, `0`, `null`, missing}},

		"variable: $.v, isPresent: true":  {[]string{`null`, `false`, `{}`}, []string{missing}},
		"variable: $.v, isPresent: false": {[]string{missing}, []string{`null`, `[]`}},
		"variable: $.v, isNull: true":     {[]string{`null`}, []string{missing, `0`, `{}`, `[null]`}},
		"variable: $.v, isNull: false":    {[]string{missing, `""`}, []string{`null`}},

		"variable: '$.v[*]', numericEquals: 1": {[]string{`[1]`, `[{}, 2, 1]`}, []string{`[]`, `[2]`, `1`}},

		"and: [" + isPositive + ", " + isOne + "]": {[]string{`1`}, []string{`2`, `0`}},
		"or: [" + isOne + ", " + isTwo + "]":       {[]string{`1`, `2`}, []string{`3`, missing}},
		"not: " + isOne:                            {[]string{`2`, `"1"`, missing}, []string{`1`}},
	} {
		matches := func(value string) bool {
			document := `{"v": ` + value + "}"
			if value == missing {
				document = "{}"
			}
			return start(t, document, "a: {type: Choice, choices: [{next: b, "+rule+"}]}, b: {type: Succeed}").replies[0].Error == nil
		}
		for _, value := range values.matching {
			stoketest.Equal(t, rule+" on "+value, matches(value), true)
		}
		for _, value := range values.others {
			stoketest.Equal(t, rule+" on "+value, matches(value), false)
		}
	}
}

func TestAChoiceTakesItsFirstMatchOrItsDefault(t *testing.T) {
	const (
		rules  = "type: Choice, choices: [{variable: $, numericGreaterThan: 9, next: b}, {variable: $, numericGreaterThan: 0, next: c}]"
		others = ", b: {" + task + ", end: true}, c: {" + task + ", next: d}, d: {" + task + ", end: true}"
	)
	start(t, "10", "a: {"+rules+", default: d}"+others).expect("1 call b 10")
	start(t, "1", "a: {"+rules+", default: d}"+others).expect("1 call c 1")
	start(t, "0", "a: {"+rules+", default: d}"+others).expect("1 call d 0")
	start(t, "0", "a: {"+rules+"}"+others).expect("error Fission.NoChoiceMatched")
}

func TestALoopOfChoicesFailsTheRun(t *testing.T) {
	const states = `a: {type: Choice, choices: [{variable: $, isNull: false, next: b}]},
		b: {type: Choice, choices: [{variable: $, booleanEquals: true, next: a}], default: c}, c: {type: Succeed}`
	start(t, "true", states).expect("error Fission.PermanentError")
	start(t, "false", states).expect("output false")
}
