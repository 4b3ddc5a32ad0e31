package main

import (
	"strings"
	"testing"
)

func TestAMissOrAFailureIsAnErrorAndTheChartIsStillDrawn(t *testing.T) {
	const met = "BenchmarkWarm/go-2 \t 1 \t 9 req/s \t 0.9 a/b \t 0.8 a/b-least \t 1.5 p99 \t 2 p99-most\n"
	for input, want := range map[string]string{
		met:                                   "",
		strings.Replace(met, "0.9", "0.7", 1): "missed: Warm/go a/b is 0.7 (at least 0.8)",
		strings.Replace(met, "1.5", "2.5", 1): "missed: Warm/go p99 is 2.5 (at most 2)",
		met + "--- FAIL: BenchmarkLoad\n":     "--- FAIL: BenchmarkLoad",
	} {
		var svg strings.Builder
		got := ""
		if err := run(strings.NewReader(input), &svg); err != nil {
			got = err.Error()
		}
		if got != want || strings.Count(svg.String(), "<g ") != 2 {
			t.Errorf("%q gave the error %q, and\n%s", input, got, &svg)
		}
	}
}

func TestOnlyZeroMeetsATargetOfZero(t *testing.T) {
	met := figure{Value: 0, Target: 0}
	if met.Missed() || met.Width() != 0 {
		t.Errorf("%v has Missed %v and Width %d", met, met.Missed(), met.Width())
	}
	missed := figure{Value: 1, Target: 0}
	if !missed.Missed() || missed.Width() <= 0 {
		t.Errorf("%v has Missed %v and Width %d", missed, missed.Missed(), missed.Width())
	}
}
