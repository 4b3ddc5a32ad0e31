package harness

import (
	"strings"

	"github.com/stokefn/stoke/internal/stoketest"
)

// Answering returns the code of a Node function that responds with text.
func Answering(text string) string { return "module.exports = async () => '" + text + "';" }

// AnsweringWithN returns the code of a Node function that responds with text, followed by the value of $N.
func AnsweringWithN(text string) string {
	return "module.exports = async () => '" + text + "' + (process.env.N ?? '');"
}

// VersionNumbers returns the numbers of a function's versions, separated by spaces.
func VersionNumbers(stoke *stoketest.Platform, function string) string {
	var numbers []string
	for line := range strings.Lines(stoke.Run("fn", "versions", function)) {
		if number, found := strings.CutPrefix(strings.Fields(line)[0], function+"-v"); found {
			numbers = append(numbers, number)
		}
	}
	return strings.Join(numbers, " ")
}

// ValueReader is a Node function that responds with a JSON object. The object holds the environment variables,
// secret files and config map files that the function had when it loaded.
const ValueReader = `
const fs = require('fs');
const read = (dir, prefix) => fs.readdirSync(dir, { withFileTypes: true }).flatMap((entry) => entry.isDirectory()
	? read(dir + '/' + entry.name, prefix + '/' + entry.name) : [[prefix + '/' + entry.name, fs.readFileSync(dir + '/' + entry.name, 'latin1')]]);
const atLoad = { ...process.env, ...Object.fromEntries([...read(process.env.STOKE_SECRETS, 'secrets'), ...read(process.env.STOKE_CONFIGS, 'configs')]) };
module.exports = async () => atLoad;`
