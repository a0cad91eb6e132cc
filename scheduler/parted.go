package scheduler

import (
	"slices"

	"caravan/model"
)

// Parted lists the data that a job's work has now, and that no work of its next version would find again: because a
// group with a sticky disk is renamed, say, or a volume's source is changed. Scaling down is not counted, since
// scaling up brings the data back.
func Parted(current, next *model.Job, inventory *model.Inventory) []*model.Copy {
	uses := func(job *model.Job, c *model.Copy, user model.Slot) bool {
		return user.Job == job.Key && slices.ContainsFunc(job.Groups, func(group *model.Group) bool {
			// A sticky disk belongs to its group. Any other storage is found by whichever group names it.
			return (group.Name == user.Group || c.Storage.Kind != model.StickyDisk) &&
				slices.ContainsFunc(group.StorageOf(user.Index), func(use model.StorageUse) bool { return use.Storage == c.Storage })
		})
	}
	return filter(inventory.Copies, func(c *model.Copy) bool {
		return current != nil && c.Kind.HasHome() && inventory.Usable(c) && slices.ContainsFunc(c.Users, func(user model.Slot) bool {
			return uses(current, c, user) && !uses(next, c, user)
		})
	})
}
