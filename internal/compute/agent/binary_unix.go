//go:build unix

package agent

import "os"

func init() { recipes["binary"] = buildBinary }

// buildBinary runs the source's build.sh, if the source has that file.
func buildBinary(b *build) error {
	if !b.hasFile("build.sh") {
		return nil
	}
	// The script may copy its result to $DEPLOY_PKG. If it does not, the source directory is the result.
	sourceDir := b.deployPath
	b.sourcePath = b.workDir
	b.deployPath = b.path("deployment")
	err := b.runScript("build.sh")
	if _, statErr := os.Stat(b.deployPath); statErr != nil {
		b.deployPath = sourceDir
	}
	return err
}
