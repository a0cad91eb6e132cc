package model

// MaxTotalCount is the most that the counts and canaries of a job's groups may add up to.
const MaxTotalCount = 100_000

// CheckTotalCount refuses a job that asks for more than [MaxTotalCount] allocs.
func (j *Job) CheckTotalCount() error {
	total := 0
	for _, group := range j.Groups {
		total += group.Count
		if group.Update != nil {
			total += group.Update.Canary
		}
	}
	if total > MaxTotalCount {
		return Invalid.Errorf("the counts and canaries of the job's groups add up to %d, and the limit is %d", total, MaxTotalCount)
	}
	return nil
}
