package rawexec

import (
	"encoding/json"
	"errors"
	"fmt"

	"caravan/drivers"
)

// maxOOMScoreAdj is the kernel's highest.
const maxOOMScoreAdj = 1000

// taskConfig is a task's config block.
type taskConfig struct {
	Command     string   `json:"command"`
	Args        []string `json:"args"`
	WorkDir     string   `json:"work_dir"`
	OOMScoreAdj int      `json:"oom_score_adj"`
	DeniedEnv   []string `json:"denied_envvars"`

	// These are known only so that they can be refused by name.
	CgroupV1Override map[string]string `json:"cgroup_v1_override"`
	CgroupV2Override string            `json:"cgroup_v2_override"`
}

// CheckConfig validates a task's config block, whose strings may still hold ${...} references.
func CheckConfig(config json.RawMessage) (warnings []string, err error) {
	var c taskConfig
	err = drivers.DecodeUnresolvedConfig(config, &c)
	if drivers.HasReference(c.WorkDir) {
		c.WorkDir = ""
	}
	return nil, errors.Join(err, c.check())
}

func parseConfig(config json.RawMessage) (taskConfig, error) {
	var c taskConfig
	err := drivers.DecodeConfig(config, &c)
	return c, errors.Join(err, c.check())
}

func (c *taskConfig) check() error {
	errs := []error{drivers.CheckCommand(c.Command, c.WorkDir)}
	if c.OOMScoreAdj < 0 || c.OOMScoreAdj > maxOOMScoreAdj {
		errs = append(errs, fmt.Errorf("config.oom_score_adj must be from 0 to %d, not %d", maxOOMScoreAdj, c.OOMScoreAdj))
	}
	const ownCgroup = "config.%s is not supported: a task's own cgroup holds its limits and ends its processes; remove it"
	if len(c.CgroupV1Override) > 0 {
		errs = append(errs, fmt.Errorf(ownCgroup, "cgroup_v1_override"))
	}
	if c.CgroupV2Override != "" {
		errs = append(errs, fmt.Errorf(ownCgroup, "cgroup_v2_override"))
	}
	return errors.Join(append(errs, checkPatterns("config.denied_envvars", c.DeniedEnv))...)
}
