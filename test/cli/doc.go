// Package cli tests the stoke command: its scripted sessions in testdata/scripts, `stoke dev`, specs,
// dumps and restores, and installation from a release archive.
package cli
