package jobspec

import (
	"maps"
	"slices"
	"strings"

	"caravan/internal/suggest"
	"caravan/model"
)

// ownPrefix marks Caravan's own settings. They go in meta, so that a file still passes through Nomad's tools.
const ownPrefix = "caravan_"

// checkOwnSettings checks the meta of a job or a group. A mistyped key would otherwise be taken for the author's own.
func checkOwnSettings(meta map[string]string, at place) {
	for _, key := range slices.Sorted(maps.Keys(meta)) {
		switch {
		case key == model.MetaData:
			oneOf(at.in("meta"), key, meta[key], model.MetaDataShared, model.MetaDataDisposable)
		case strings.HasPrefix(key, ownPrefix):
			at.in("meta").errorf(key, "is not one of Caravan's settings%s", suggest.Hint(key, slices.Values([]string{model.MetaData})))
		}
	}
}

// checkData checks what a group says about its data.
func checkData(job *model.Job, group *model.Group, at place) {
	checkOwnSettings(group.Meta, at)
	for _, task := range group.Tasks {
		for _, key := range slices.Sorted(maps.Keys(task.Meta)) {
			if strings.HasPrefix(key, ownPrefix) {
				at.named("task", task.Name).in("meta").errorf(key, "is not a setting of a task; %s goes in the meta of a group or a job", model.MetaData)
			}
		}
	}
	declared, _ := job.DeclaredData(group)
	if declared == model.SharedData && group.Disk.Sticky {
		at.errorf("ephemeral_disk", "a sticky disk is on one node, so the group cannot say %s = %q", model.MetaData, model.MetaDataShared)
	}
	if group.Update != nil && group.Update.Canary > 0 && job.Type == model.Service &&
		!group.Replicated(job.Type, job.PresumedData(group)) && job.PresumedData(group) != model.NoData {
		at.in("update").warnf("canary", "the group holds data, so it gets no canary unless all its copies name the same shared storage: "+
			"each old alloc ends before its successor starts. If the data is only a cache, set %s = %q in the group's meta",
			model.MetaData, model.MetaDataDisposable)
	}
}
