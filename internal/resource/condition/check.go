package condition

import v1 "github.com/stokefn/stoke/api/v1"

// Check reports on a part of the platform: its error, or else that it is fine.
func Check(name, fine string, err error) v1.Check {
	if err != nil {
		return v1.Check{Name: name, Message: err.Error()}
	}
	return v1.Check{Name: name, Healthy: true, Message: fine}
}
