package deployment

import (
	"github.com/spf13/cobra"

	"github.com/stokefn/stoke/internal/cli/command"
	"github.com/stokefn/stoke/internal/project/apply"
	"github.com/stokefn/stoke/internal/project/projectfile"
	"github.com/stokefn/stoke/internal/project/specdir"
)

// historyFlags select the project, or the spec directory, whose releases a command acts on.
type historyFlags struct {
	cmd            *cobra.Command
	stage, project string
	directory      specdir.Options
}

func addHistoryFlags(cmd *cobra.Command) *historyFlags {
	h := &historyFlags{cmd: cmd}
	addStageFlag(cmd, &h.stage)
	cmd.Flags().StringVar(&h.project, "project", "", "the project's name, in place of reading stoke.yaml; choose its namespace with -n")
	cmd.Flags().StringVar(&h.directory.Path, "specdir", command.DefaultSpecDir, "the spec directory, if there is no stoke.yaml")
	cmd.Flags().BoolVar(&h.directory.ForceNamespace, "force-namespace", false, "the spec directory was applied with this flag")
	cmd.MarkFlagsMutuallyExclusive("stage", "project", "specdir")
	return h
}

// findSubject returns the subject of the selected releases, and makes the App work in their namespace.
// It returns "" if no flag and no file in the working directory selects any.
func (h *historyFlags) findSubject(a *command.App) (string, error) {
	flags := h.cmd.Flags()
	// An empty value, such as from an unset shell variable, must not select other releases.
	if (flags.Changed("stage") && h.stage == "") || (flags.Changed("project") && h.project == "") {
		return "", command.Usagef("the stage or the project is empty")
	}
	if h.project != "" {
		return h.project, nil
	}
	path, err := projectfile.Find(".")
	if err != nil {
		return "", err
	}
	if path != "" && !flags.Changed("specdir") {
		project, err := ReadProject(path, h.stage)
		if err != nil {
			return "", err
		}
		return project.Name, project.useNamespace(a)
	}
	if h.stage != "" {
		return "", command.Usagef("--stage needs a project, and this directory has no stoke.yaml")
	}

	h.directory.Namespace = a.Namespace
	dir, err := specdir.Read(h.directory)
	if dir.Config.UID == "" && flags.Changed("specdir") {
		return "", err
	}
	if dir.Config.UID == "" {
		return "", nil
	}
	a.Namespace = a.Session().NamespaceFor(dir.Objects())
	return apply.SubjectOf(dir.Config), nil
}
