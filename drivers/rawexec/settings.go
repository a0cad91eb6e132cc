package rawexec

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Settings is the node's `plugin "raw_exec" { config { ... } }` block. The zero value is the default.
type Settings struct {
	// Enabled is true if left out.
	Enabled *bool `hcl:"enabled,optional"`
	// DeniedEnv names variables that no task gets; * matches any text.
	DeniedEnv []string `hcl:"denied_envvars,optional"`
	// DeniedUIDs and DeniedGIDs are IDs that no task may run with, such as "0,100-999".
	DeniedUIDs string `hcl:"denied_host_uids,optional"`
	DeniedGIDs string `hcl:"denied_host_gids,optional"`
}

// Validate reports all that is wrong with the settings.
func (s Settings) Validate() error {
	_, err := s.compile()
	return err
}

// policy is the settings in the form that the driver uses.
type policy struct {
	enabled                bool
	deniedEnv              []string
	deniedUIDs, deniedGIDs idRanges
}

func (s Settings) compile() (policy, error) {
	uids, uidErr := parseIDRanges("denied_host_uids", s.DeniedUIDs)
	gids, gidErr := parseIDRanges("denied_host_gids", s.DeniedGIDs)
	p := policy{enabled: s.Enabled == nil || *s.Enabled, deniedEnv: s.DeniedEnv, deniedUIDs: uids, deniedGIDs: gids}
	return p, errors.Join(uidErr, gidErr, checkPatterns("denied_envvars", s.DeniedEnv))
}

type idRange struct{ first, last uint32 }

type idRanges []idRange

func parseIDRanges(setting, text string) (ranges idRanges, err error) {
	if text == "" {
		return nil, nil
	}
	for item := range strings.SplitSeq(text, ",") {
		from, to, isRange := strings.Cut(strings.TrimSpace(item), "-")
		if !isRange {
			to = from
		}
		first, firstErr := strconv.ParseUint(from, 10, 32)
		last, lastErr := strconv.ParseUint(to, 10, 32)
		if firstErr != nil || lastErr != nil || first > last {
			return nil, fmt.Errorf(`%s: %q is not an ID or a rising range; write a list such as "0,100-999"`, setting, item)
		}
		ranges = append(ranges, idRange{uint32(first), uint32(last)})
	}
	return ranges, nil
}

func (r idRanges) contains(id uint32) bool {
	return slices.ContainsFunc(r, func(r idRange) bool { return r.first <= id && id <= r.last })
}
