package jobspec

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"caravan/internal/cycle"
	"caravan/internal/suggest"
	"caravan/model"
)

// ownPrefix marks Caravan's own settings. They go in meta, so that a file still passes through Nomad's tools.
const ownPrefix = "caravan_"

// maxAfter is how many names one caravan_after may list.
const maxAfter = 64

// ownSettings returns each of Caravan's settings, with the blocks in whose meta it may stand.
func ownSettings() map[string][]string {
	return map[string][]string{
		model.MetaData:       {"group", "job"},
		model.MetaAfter:      {"group", "job"},
		model.MetaMaxRunning: {"job"},
		model.MetaPreStop:    {"task"},
	}
}

// checkOwnSettings checks a job's own meta.
func checkOwnSettings(meta map[string]string, at place) { checkSettingsOf("job", meta, at) }

// checkSettingsOf checks the meta of one kind of block. A mistyped key would otherwise be taken for the author's own.
func checkSettingsOf(block string, meta map[string]string, at place) {
	for _, key := range slices.Sorted(maps.Keys(meta)) {
		if !strings.HasPrefix(key, ownPrefix) {
			continue
		}
		settings, value, here := ownSettings(), meta[key], at.in("meta")
		switch blocks := settings[key]; {
		case blocks == nil:
			here.errorf(key, "is not one of Caravan's settings%s", suggest.Hint(key, slices.Values(slices.Sorted(maps.Keys(settings)))))
		case !slices.Contains(blocks, block):
			here.errorf(key, "is not a setting of a %s; it goes in the meta of a %s", block, strings.Join(blocks, " or a "))
		case key == model.MetaData:
			oneOf(here, key, value, model.MetaDataShared, model.MetaDataDisposable)
		case key == model.MetaAfter:
			checkAfter(model.NamesAfter(meta), here)
		case key == model.MetaMaxRunning:
			if limit, err := strconv.Atoi(value); err != nil || limit < 1 {
				here.errorf(key, "must be a whole number of at least 1, not %q", value)
			}
		}
	}
}

func checkAfter(names []string, at place) {
	if len(names) > maxAfter {
		at.errorf(model.MetaAfter, "may list at most %d names, not %d", maxAfter, len(names))
		return
	}
	for _, name := range names {
		switch {
		case name == "":
			at.errorf(model.MetaAfter, `has an empty name; write it as "db,migrate"`)
		case strings.Contains(name, "${"):
			at.errorf(model.MetaAfter, "%q cannot be resolved, since the setting is read before there is a node", name)
		}
	}
}

// checkGroupSettings checks the meta of a group and of its tasks.
func checkGroupSettings(group *model.Group, at place) {
	checkSettingsOf("group", group.Meta, at)
	for _, task := range group.Tasks {
		here := at.named("task", task.Name)
		checkSettingsOf("task", task.Meta, here)
		if name, set := task.Meta[model.MetaPreStop]; set && task.PreStop() == nil {
			var names []string
			for _, action := range task.Actions {
				names = append(names, action.Name)
			}
			here.in("meta").errorf(model.MetaPreStop, "the task has no action %q%s", name, suggest.Hint(name, slices.Values(names)))
		}
	}
}

// checkWorkflow checks the settings of a job's groups, and what they all say together.
func checkWorkflow(job *model.Job, at place) {
	for _, group := range job.Groups {
		checkGroupSettings(group, at.named("group", group.Name))
	}
	if job.MaxRunning() > 0 && !job.Type.Finishes() {
		at.in("meta").errorf(model.MetaMaxRunning, "limits work that finishes, and this is a %s job; use count", job.Type)
	}
	if rule := job.Parameterized; rule != nil {
		for _, key := range slices.Concat(rule.MetaRequired, rule.MetaOptional) {
			if strings.HasPrefix(key, ownPrefix) {
				at.errorf("parameterized", "a dispatch cannot supply %s; Caravan's settings go in the job's meta", key)
			}
		}
	}
	if slices.Contains(job.Dependencies(), job.Key) {
		at.errorf("meta", "%s makes a cycle: the job waits for itself", model.MetaAfter)
	}
	loop := cycle.Find(job.Groups, func(g *model.Group) []*model.Group {
		_, groups := job.After(g)
		return groups
	})
	if loop != nil {
		at.named("group", loop[0].Name).in("meta").errorf(model.MetaAfter, "makes a cycle: %s",
			cycle.Describe(loop, func(g *model.Group) string { return g.Name }))
	}
}
