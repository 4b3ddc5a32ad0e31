package logs

import (
	"bytes"
	"fmt"
	"strings"
	"time"

	"golang.org/x/time/rate"

	"github.com/stokefn/stoke/internal/limit"
)

// burstSeconds is the size of the rate limiter's burst, in seconds of output at the permitted rate.
const burstSeconds = 16

// A RateLimiter is a token bucket that limits how many bytes of output are stored per second.
type RateLimiter struct{ limiter *rate.Limiter }

// NewRateLimiter returns a limiter for limits.LogRate, which starts with its whole burst available.
// The burst is always large enough for two lines of the maximum length.
func NewRateLimiter(limits limit.Set) RateLimiter {
	bytesPerSecond := int(limits.LogRate.Max)
	burst := max(burstSeconds*bytesPerSecond, 2*accountedSize(int(limits.LogLine.Max)))
	return RateLimiter{rate.NewLimiter(rate.Limit(bytesPerSecond), burst)}
}

// Admit reports whether a line that was printed at the given time is within the rate limit.
// If it is, the line counts toward the limit.
func (l RateLimiter) Admit(at time.Time, line string) bool {
	return l.limiter.AllowN(at, accountedSize(len(line)))
}

// DroppedMessage returns the log message that reports how many lines the rate limit has dropped.
func DroppedMessage(lines int, limits limit.Set) string {
	return fmt.Sprintf("dropped %d lines: %v", lines, &limit.ExceededError{Limit: limits.LogRate})
}

// sanitizeLine converts a raw line to the text that is stored: valid UTF-8, truncated to maxLength.
// A truncated line ends with a notice. Set wasTruncated if the caller has already cut off the end of the line.
func sanitizeLine(line []byte, maxLength limit.Limit, wasTruncated bool) string {
	line = bytes.TrimSuffix(line, []byte{'\r'})
	kept := string(line[:min(int64(len(line)), maxLength.Max)])
	if wasTruncated || len(kept) < len(line) {
		kept += fmt.Sprintf(" [cut: %v]", &limit.ExceededError{Limit: maxLength})
	}
	return strings.ToValidUTF8(kept, "\uFFFD")
}
