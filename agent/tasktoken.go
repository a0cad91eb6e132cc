package agent

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"strings"

	"caravan/model"
	"caravan/store"
)

// The first release gave a task, for its identity, its alloc, its name and a code for both. Tasks that it started still
// hold that, and it also keys the digests of their templates.
const taskTokenPrefix = "task."

func (h runnerHost) TaskToken(a *model.Alloc, task string) string {
	return h.agent.taskToken(a.ID, task)
}

func (a *Agent) taskToken(id model.AllocID, task string) string {
	subject := taskTokenPrefix + string(id) + "." + base64.RawURLEncoding.EncodeToString([]byte(task))
	return subject + "." + base64.RawURLEncoding.EncodeToString(a.taskMAC(subject))
}

func (a *Agent) taskMAC(subject string) []byte {
	mac := hmac.New(sha256.New, a.parts.Secret)
	mac.Write([]byte(subject))
	return mac.Sum(nil)
}

func (a *Agent) verifyTaskToken(token string) (id model.AllocID, task string, ok bool) {
	parts := strings.Split(strings.TrimPrefix(token, taskTokenPrefix), ".")
	if len(parts) != 3 {
		return "", "", false
	}
	id = model.AllocID(parts[0])
	name, err := base64.RawURLEncoding.DecodeString(parts[1])
	return id, string(name), err == nil && hmac.Equal([]byte(token), []byte(a.taskToken(id, string(name))))
}

// TaskOf returns the task that a token was made for, as long as its alloc is live on this node.
func (a *Agent) TaskOf(token string) (live *model.Alloc, task string, ok bool) {
	verify := a.verifyIdentity
	if strings.HasPrefix(token, taskTokenPrefix) {
		verify = a.verifyTaskToken
	}
	id, task, ok := verify(token)
	if !ok {
		return nil, "", false
	}
	live = store.Get(a.store, func(v *store.View) *model.Alloc { return v.Alloc(id) })
	if live == nil || live.Node != a.ID() || live.Report == nil || !live.Report.Live() {
		return nil, "", false
	}
	return live, task, true
}
