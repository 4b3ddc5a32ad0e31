// Package auth has no code. Its folder holds what decides who may connect, and to what.
//
//   - token authenticates the users of the API.
//   - peer authenticates Stoke's own processes to each other.
//   - netguard keeps connections that are made on a user's behalf away from internal addresses.
package auth
