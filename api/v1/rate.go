package v1

import (
	"errors"
	"strconv"
	"strings"
	"time"
)

// A Rate is a number of requests in a second, a minute or an hour, such as "10/m".
type Rate string

// maxRateCount is the largest count of a Rate.
const maxRateCount = 1_000_000

var ratePeriods = map[string]time.Duration{"s": time.Second, "m": time.Minute, "h": time.Hour}

// Parse returns the number of requests, and the period in which they are allowed.
func (r Rate) Parse() (count int, period time.Duration, err error) {
	number, unit, _ := strings.Cut(strings.ToLower(string(r)), "/")
	count, err = strconv.Atoi(number)
	period = ratePeriods[unit]
	if err != nil || number != strconv.Itoa(count) || count < 1 || count > maxRateCount || period == 0 {
		return 0, 0, errors.New("must be a count from 1 to 1000000, a slash, and s, m or h, such as 10/m")
	}
	return count, period, nil
}
