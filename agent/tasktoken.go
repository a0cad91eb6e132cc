package agent

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"strings"

	"caravan/model"
	"caravan/store"
)

// A task's token is its alloc, its name and a code for both, so it needs no record and ends with the alloc.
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

// TaskOf returns the task that a token was made for, as long as its alloc is live on this node.
func (a *Agent) TaskOf(token string) (live *model.Alloc, task string, ok bool) {
	parts := strings.Split(strings.TrimPrefix(token, taskTokenPrefix), ".")
	if len(parts) != 3 {
		return nil, "", false
	}
	id := model.AllocID(parts[0])
	name, err := base64.RawURLEncoding.DecodeString(parts[1])
	if err != nil || !hmac.Equal([]byte(token), []byte(a.taskToken(id, string(name)))) {
		return nil, "", false
	}
	live = store.Get(a.store, func(v *store.View) *model.Alloc { return v.Alloc(id) })
	if live == nil || live.Report == nil || !live.Report.Live() {
		return nil, "", false
	}
	return live, string(name), true
}
