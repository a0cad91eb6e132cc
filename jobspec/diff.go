package jobspec

import (
	"cmp"
	"slices"

	"github.com/hashicorp/nomad/api"

	"caravan/jobspec/structdiff"
)

// Diff compares two jobs that came from [ReadBack]. Either may be nil. Registry passwords never show.
// Annotations and Updates, which say what the changes lead to, are left for the planner.
func Diff(before, after *api.Job) *api.JobDiff {
	own := structdiff.Compare(before, after, "ID", "TaskGroups")
	diff := &api.JobDiff{
		Type:    own.Type,
		ID:      valueOf(valueOf(cmp.Or(after, before)).ID),
		Fields:  own.Fields,
		Objects: own.Objects,
	}
	name := func(g *api.TaskGroup) string { return valueOf(g.Name) }
	for old, updated := range structdiff.Pairs(valueOf(before).TaskGroups, valueOf(after).TaskGroups, name) {
		group := diffGroup(old, updated)
		diff.TaskGroups = append(diff.TaskGroups, group)
		diff.Type = structdiff.Containing(diff.Type, group.Type)
	}
	return diff
}

func diffGroup(before, after *api.TaskGroup) *api.TaskGroupDiff {
	own := structdiff.Compare(before, after, "Name", "Tasks")
	diff := &api.TaskGroupDiff{Type: own.Type, Name: valueOf(cmp.Or(after, before).Name), Fields: own.Fields, Objects: own.Objects}
	name := func(t *api.Task) string { return t.Name }
	for old, updated := range structdiff.Pairs(valueOf(before).Tasks, valueOf(after).Tasks, name) {
		task := diffTask(old, updated)
		diff.Tasks = append(diff.Tasks, task)
		diff.Type = structdiff.Containing(diff.Type, task.Type)
	}
	return diff
}

func diffTask(before, after *api.Task) *api.TaskDiff {
	own := structdiff.Compare(before, after, "Name")
	if i := slices.IndexFunc(own.Objects, func(o *api.ObjectDiff) bool { return o.Name == "Config" }); i >= 0 {
		maskPasswords(own.Objects[i].Fields)
	}
	return &api.TaskDiff{Type: own.Type, Name: cmp.Or(after, before).Name, Fields: own.Fields, Objects: own.Objects}
}

// maskPasswords runs after the comparison, so that a changed password still shows as a change.
func maskPasswords(fields []*api.FieldDiff) {
	for _, field := range fields {
		for _, side := range []*string{&field.Old, &field.New} {
			if *side != "" && isPassword(field.Name) {
				*side = redacted
			}
		}
	}
}
