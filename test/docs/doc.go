// Package docs tests the README and the pages under docs/. It runs their commands against a server on one machine,
// and checks their links.
package docs
