package app

import (
	"context"
	"fmt"
	"slices"

	"github.com/urfave/cli/v3"

	"caravan/cmd/agent/internal/verb"
	"caravan/internal/suggest"
)

// helpTemplate serves every command. It shows flags with one dash, as Nomad does; two work as well.
const helpTemplate = `Usage: {{.FullName}}{{if .VisibleCommands}} COMMAND{{end}} [options]{{with .ArgsUsage}} {{.}}{{end}}

{{.Usage}}
{{with .Description}}
{{.}}
{{end}}
{{- $section := "-"}}{{range .VisibleCommands}}{{if ne .Category $section}}{{$section = .Category}}
{{or .Category "Commands"}}:
{{end}}  {{printf "%-15s" .Name}} {{.Usage}}
{{end}}
Options:
{{range .VisibleFlags}}  -{{index .Names 0}}{{if .TakesValue}} {{or .TypeName "value"}}{{end}}{{"\t"}}{{.GetUsage}}
{{end}}
{{- with .VisiblePersistentFlags}}
Also:{{range .}} -{{index .Names 0}}{{end}}
{{end}}`

// section puts commands under a heading of the program's help.
func section(title string, commands ...*cli.Command) []*cli.Command {
	for _, cmd := range commands {
		cmd.Category = title
	}
	return commands
}

// addHelp gives every command the same help, and the same answer to a slip of the fingers.
func addHelp(cmd *cli.Command) {
	cmd.CustomHelpTemplate, cmd.CustomRootCommandHelpTemplate = helpTemplate, helpTemplate
	if cmd.OnUsageError == nil {
		cmd.OnUsageError = func(_ context.Context, cmd *cli.Command, err error, _ bool) error { return verb.BadFlag(cmd, err) }
	}
	if len(cmd.Commands) == 0 {
		cmd.HideHelpCommand = true // or no job could be called "help"
	} else if cmd.Action == nil {
		cmd.Action = noSuchCommand
	}
	for _, sub := range cmd.Commands {
		addHelp(sub)
	}
}

// noSuchCommand runs when a group is called with none of its commands.
func noSuchCommand(_ context.Context, group *cli.Command) error {
	if !group.Args().Present() {
		cli.HelpPrinter(group.ErrWriter, helpTemplate, group)
		return verb.Exit(1)
	}
	typed := group.Args().First()
	var known []string
	for _, cmd := range group.VisibleCommands() {
		known = append(known, cmd.Name)
	}
	hint := suggest.Hint(typed, slices.Values(known))
	// Nomad has short forms of the commonest verbs, such as "nomad run".
	if jobs := group.Command("job"); jobs != nil && jobs.Command(typed) != nil {
		hint = fmt.Sprintf("; did you mean %q?", "job "+typed)
	}
	return fmt.Errorf("there is no command %q%s\n  To list them: %s -help", typed, hint, group.FullName())
}

func describeCompletion(cmd *cli.Command) {
	cmd.Hidden, cmd.Category = false, aboutSection
	cmd.Usage = "Print the script that makes a shell complete commands, jobs and nodes"
	cmd.Description = `Examples:
  source <(agent completion bash)
  source <(agent completion zsh)
  agent completion fish > ~/.config/fish/completions/agent.fish`
	fish := cmd.Command("fish")
	script := fish.Action
	fish.Action = func(ctx context.Context, cmd *cli.Command) error {
		if err := script(ctx, cmd); err != nil {
			return err
		}
		_, err := fmt.Fprintln(cmd.Root().Writer, fishFiles)
		return err
	}
	addHelp(cmd)
}

// fishFiles has fish offer files where there is nothing else to offer, as the scripts for bash and zsh do.
const fishFiles = `
complete -c agent -n 'not count (__agent_perform_completion) >/dev/null' -F`

const aboutSection = "About"
