package verb

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v3"

	"caravan/cmd/agent/internal/client"
	"caravan/cmd/agent/internal/screen"
	"caravan/model"
)

// completionPatience bounds how long a press of Tab can hang on an agent that does not answer.
const completionPatience = 2 * time.Second

// complete prints what the shell may offer next: flags after a dash, or the names that the next argument takes.
func (v Verb) complete(ctx context.Context, cmd *cli.Command) {
	cli.DefaultCompleteWithFlags(ctx, cmd)
	words, given := strings.Fields(v.Args), cmd.Args().Slice()
	if last := cmd.Args().Get(max(len(given)-1, 0)); strings.HasPrefix(last, "-") && !strings.HasPrefix(last, "--") {
		completeOneDash(cmd, last)
	}
	position := len(given)
	if strings.HasSuffix(v.Args, "...") {
		position = min(position, len(words)-1)
	}
	if position >= len(words) || slices.ContainsFunc(given, func(arg string) bool { return strings.HasPrefix(arg, "-") }) {
		return
	}
	call, err := newCall(cmd)
	if err != nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, completionPatience)
	defer cancel()
	for _, name := range names(ctx, call.API, strings.Trim(words[position], "[].")) {
		// The shells put these words on the command line unquoted, and other people chose them.
		if screen.ShellWord(name) == name {
			call.Out.Printf("%s\n", strings.ReplaceAll(name, ":", `\:`)) // a bare colon starts a description
		}
	}
}

// completeOneDash offers flags as the help writes them. The library offers them only with two dashes.
func completeOneDash(cmd *cli.Command, typed string) {
	for _, flag := range append(cmd.VisibleFlags(), cmd.VisiblePersistentFlags()...) {
		if name := "-" + flag.Names()[0]; strings.HasPrefix(name, typed) {
			fmt.Fprintln(cmd.Root().Writer, name)
		}
	}
}

// names lists the things of a kind. An error leaves the list empty, since there is nowhere to show it.
func names(ctx context.Context, api *client.Client, kind string) (found []string) {
	switch q := client.Query(ctx); kind {
	case "JOB":
		jobs, _, _ := api.Jobs().List(q)
		for _, job := range jobs {
			found = append(found, job.ID)
		}
	case "NODE":
		nodes, _, _ := api.Nodes().List(q)
		for _, node := range nodes {
			found = append(found, node.Name)
		}
	case "ALLOC":
		q.Params["task_states"] = "false"
		allocs, _, _ := api.Allocations().List(q)
		for _, alloc := range allocs {
			found = append(found, model.Short(alloc.ID))
		}
	}
	return found
}
