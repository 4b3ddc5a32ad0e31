// Package cli is the stoke command line. A command reads flags, calls the API or a package below internal/project,
// and prints text. Results go to stdout, and everything else goes to stderr.
//
// This package holds [Main], the root command, and the commands that start a server or concern a whole installation.
// It is the only package of the command line that imports internal/server. The commands are in these packages:
//
//	cli              serve, dev, version, check, console, dump, restore, hook
//	cli/auth         login, logout, token
//	cli/deployment   init, deploy, releases, rollback, apply, spec
//	cli/environment  environment
//	cli/function     function, alias, canary
//	cli/packages     package, archive
//	cli/trigger      route, timer, mqtrigger, topic, watch
//	cli/secrets      secret, configmap
//	cli/volume       volume
//	cli/workflow     workflow
//
// Package cli/command has what all commands are built from: the global flags, the connection, output, and the verbs
// that are the same for every kind. The program in cli/reference writes docs/cli.md from the commands' help.
//
// To add a command:
//
//  1. Write a function that takes a *command.App and returns a *cobra.Command, in the package of the command's group.
//     For a new kind of resource, command.Verbs builds create, update, list, get, delete and wait.
//  2. Give the command a Short and an Example, and give each flag a help text. The tests in this package check them.
//  3. Add the command to its group. Add a new group or a top-level command to newRoot in cli.go, and to the table above.
//  4. Run "make generate" to update docs/cli.md.
package cli
