package jobspec

import "caravan/model"

// checkData checks what a group says about its data.
func checkData(job *model.Job, group *model.Group, at place) {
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
