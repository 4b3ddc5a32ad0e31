package logs

import (
	"bytes"
	"fmt"
	"strings"
	"time"

	"golang.org/x/time/rate"

	"github.com/stokefn/stoke/internal/limit"
)

// burstSeconds is how many seconds' allowance may be printed at once.
const burstSeconds = 16

// An Allowance is the rate at which output is kept.
type Allowance struct{ limiter *rate.Limiter }

// NewAllowance returns a full allowance.
func NewAllowance(limits limit.Set) Allowance {
	perSecond := int(limits.LogRate.Max)
	return Allowance{rate.NewLimiter(rate.Limit(perSecond), max(burstSeconds*perSecond, 2*cost(int(limits.LogLine.Max))))}
}

// Admit reports whether a line that was printed at a time is to be kept.
func (a Allowance) Admit(at time.Time, line string) bool {
	return a.limiter.AllowN(at, cost(len(line)))
}

// Dropped words the note that stands for lines that were not admitted.
func Dropped(lines int, limits limit.Set) string {
	return fmt.Sprintf("dropped %d lines: %v", lines, &limit.Exceeded{Limit: limits.LogRate})
}

// text returns a line as it is kept: valid UTF-8, and cut to a limit. It may have been cut already.
func text(line []byte, longest limit.Limit, cut bool) string {
	line = bytes.TrimSuffix(line, []byte{'\r'})
	kept := string(line[:min(int64(len(line)), longest.Max)])
	if cut || len(kept) < len(line) {
		kept += fmt.Sprintf(" [cut: %v]", &limit.Exceeded{Limit: longest})
	}
	return strings.ToValidUTF8(kept, "\uFFFD")
}
