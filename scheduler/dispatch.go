package scheduler

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"time"
	"unicode"

	"caravan/model"
)

// MaxPayload is the size in bytes of the largest payload that a dispatch may carry.
const MaxPayload = 16 << 10

// maxPriority is the highest priority that a job may have.
const maxPriority = 100

// DispatchRequest is what a dispatch supplies.
type DispatchRequest struct {
	Meta             map[string]string
	Payload          []byte
	IdempotencyToken string
	IDPrefix         string // goes into the child's ID, before the time
	Priority         int    // zero for the parent's
}

// DispatchChild returns version 0 of a child. The caller gives it a Revision and Registered, and looks for an
// earlier child with the same idempotency token. The child of a job that is also periodic is periodic.
func DispatchChild(parent *model.Job, req DispatchRequest, now time.Time, seed uint64) (*model.Job, error) {
	if err := req.check(parent); err != nil {
		return nil, err
	}
	suffix := fmt.Sprintf("%d-%08x", now.Unix(), uint32(rand.NewPCG(seed, uint64(now.UnixNano())).Uint64()))
	if req.IDPrefix != "" {
		suffix = req.IDPrefix + "-" + suffix
	}
	child := childOf(parent, model.DispatchMarker+suffix, now)
	child.Dispatch = &model.Dispatch{Payload: req.Payload, IdempotencyToken: req.IdempotencyToken}
	for _, key := range parent.Parameterized.MetaOptional {
		if _, given := req.Meta[key]; !given {
			child.Dispatch.OmittedMeta = append(child.Dispatch.OmittedMeta, key)
		}
	}
	if req.Priority != 0 {
		child.Priority = req.Priority
	}
	if len(req.Meta) > 0 {
		child.Meta = make(map[string]string, len(parent.Meta)+len(req.Meta))
		maps.Copy(child.Meta, parent.Meta)
		maps.Copy(child.Meta, req.Meta)
	}
	return child, nil
}

func (req *DispatchRequest) check(parent *model.Job) error {
	id := parent.Key.ID
	switch {
	case !parent.TakesDispatch():
		return model.Invalid.Errorf("job %q is not parameterized, so it cannot be dispatched", id)
	case parent.Stopped:
		return model.Conflict.Errorf("job %q is stopped: start it before dispatching it", id)
	case len(req.Payload) > MaxPayload:
		return model.Invalid.Errorf("the payload has %d bytes, and the limit is %d", len(req.Payload), MaxPayload)
	case len(req.Payload) == 0 && parent.Parameterized.Payload == model.PayloadRequired:
		return model.Invalid.Errorf("job %q requires a payload", id)
	case len(req.Payload) > 0 && parent.Parameterized.Payload == model.PayloadForbidden:
		return model.Invalid.Errorf("job %q forbids a payload", id)
	case req.Priority < 0 || req.Priority > maxPriority:
		return model.Invalid.Errorf("priority %d is not between 1 and %d", req.Priority, maxPriority)
	case len(req.IDPrefix) > maxIDPrefix || strings.ContainsFunc(req.IDPrefix, unfitForID):
		return model.Invalid.Errorf("the ID prefix may have at most %d letters, digits, dots, dashes and underscores", maxIDPrefix)
	}
	return req.checkMeta(id, parent.Parameterized)
}

const maxIDPrefix = 128

func unfitForID(r rune) bool {
	return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune(".-_", r)
}

func (req *DispatchRequest) checkMeta(id string, rule *model.Parameterized) error {
	allowed := slices.Concat(rule.MetaRequired, rule.MetaOptional)
	unknown := filter(slices.Sorted(maps.Keys(req.Meta)), func(key string) bool { return !slices.Contains(allowed, key) })
	if len(unknown) > 0 {
		return model.Invalid.Errorf("job %q does not allow the meta keys %q: it allows %q", id, unknown, allowed)
	}
	missing := filter(rule.MetaRequired, func(key string) bool {
		_, given := req.Meta[key]
		return !given
	})
	if len(missing) > 0 {
		return model.Invalid.Errorf("job %q requires the meta keys %q", id, missing)
	}
	return nil
}

// childOf returns a copy of a job as version 0 of one whose ID has a suffix.
func childOf(parent *model.Job, suffix string, now time.Time) *model.Job {
	child := *parent
	child.Key.ID += suffix
	child.Name, child.Parent, child.SubmitTime = child.Key.ID, parent.Key.ID, now
	child.Stamp, child.Revision, child.Version, child.Run, child.Registered = model.Stamp{Original: parent.Original}, "", 0, 0, 0
	child.Submission, child.Stable, child.Tag = nil, false, nil
	return &child
}
