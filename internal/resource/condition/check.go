package condition

import v1 "github.com/stokefn/stoke/api/v1"

// HealthCheck returns the result of a health check on one part of the platform.
// If err is nil, the part is healthy and the result has healthyMessage. Otherwise the result has the text of err.
func HealthCheck(name, healthyMessage string, err error) v1.Check {
	if err != nil {
		return v1.Check{Name: name, Message: err.Error()}
	}
	return v1.Check{Name: name, Healthy: true, Message: healthyMessage}
}
