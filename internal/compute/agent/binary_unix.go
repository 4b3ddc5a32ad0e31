//go:build unix

package agent

import "os"

func buildBinary(b *build) error {
	if !b.has("build.sh") {
		return nil
	}
	// The script may copy its result to DEPLOY_PKG, or leave it where it is.
	inPlace := b.deployment
	b.source, b.deployment = b.dir, b.path("deployment")
	err := b.runScript("build.sh")
	if _, absent := os.Stat(b.deployment); absent != nil {
		b.deployment = inPlace
	}
	return err
}
