// Package releases tests changes to a running function: updates, versions, aliases, rollbacks, canaries,
// and the secrets and config maps that the function reads.
package releases
