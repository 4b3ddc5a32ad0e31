// Package api tests the HTTP API, its tokens and TLS, logging in to a remote server, and the web console in a real browser.
package api
