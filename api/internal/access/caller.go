// Package access decides who may do what. An [Authenticator] finds out who makes a request, by the socket that it came on, its
// token or its session. [Caller.Authorize] then says whether that caller may do a verb in a namespace.
package access

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"caravan/api/wire"
	"caravan/drivers/builtin"
	"caravan/internal/redact"
	"caravan/model"
)

// Caller is whoever makes a request. The zero value may do nothing.
type Caller struct {
	Role model.Role
	// RawExec is the right to have code of one's own choosing run by raw_exec, which is root on the node.
	RawExec bool
	// Namespaces, if there are any, are the only ones in which the role holds.
	Namespaces []string
	// Expires is when these rights end; zero for never.
	Expires time.Time

	// Token is set if the rights come from one of the cluster's tokens, and so can be revoked.
	Token *model.Token
	// Task is set, and Role is not, for a task that shows its own token.
	Task *Task
	// Relayed is set if another node took the request and passed it on.
	Relayed bool

	// session is set if the rights come from a dashboard session, and ends with it.
	session context.Context
}

// Task is a running task as a caller.
type Task struct {
	model.Workload

	Alloc model.AllocID
}

func admin() Caller { return Caller{Role: model.Admin, RawExec: true} }

// Transient reports whether the caller's rights can end.
func (c Caller) Transient() bool { return c.Token != nil || c.Task != nil || !c.Expires.IsZero() }

// NeedRawExec returns an error if any of the groups has a raw_exec task, and the caller lacks the right to that.
// The action is what the caller is trying, such as "submitting this job".
func (c Caller) NeedRawExec(action string, groups ...*model.Group) error {
	if c.RawExec {
		return nil
	}
	for _, group := range groups {
		if at := slices.IndexFunc(group.Tasks, func(t *model.Task) bool { return builtin.Traits(t.Driver).RootOnNode }); at >= 0 {
			return noRawExec(fmt.Sprintf("task %q", group.Tasks[at].Name), action)
		}
	}
	return nil
}

// NeedRoot returns an error unless the caller has the right to raw_exec, for something else that amounts to root on a node.
func (c Caller) NeedRoot(action string) error {
	if !c.RawExec {
		return denied("%s needs a token that was created with -raw-exec", action)
	}
	return nil
}

// noRawExec is the refusal of a action for lack of the right to raw_exec, which the user, a task or job, has need of.
func noRawExec(user, action string) error {
	return denied("%s uses raw_exec, which is root on its node, so %s needs a token that was created with -raw-exec", user, action)
}

// SeesPasswords reports whether the caller may see the passwords in a job, and those in any URL.
func (c Caller) SeesPasswords() bool { return c.Role >= model.Deploy }

// Shown returns a value that holds text which people wrote, as the caller may see it.
func Shown[T any](c Caller, value T) T {
	if c.SeesPasswords() {
		return value
	}
	return redact.Copy(value)
}

// denied begins as Nomad's refusals do, because some of its clients look for those words.
func denied(format string, args ...any) error {
	return model.Forbidden.Errorf("Permission denied: "+format, args...)
}

// RelayHeader carries a caller's rights from the node that took a request to the one that serves it. It counts
// only on connections from peers, which hold the cluster key and so are root here anyway.
const RelayHeader = "X-Caravan-Caller"

const rawExecMark = "+raw_exec"

// Relay returns the value for [RelayHeader], such as "deploy+raw_exec team ops". The namespaces share the role's
// header so that a node of the first release refuses the whole as an unknown role. It would overlook a second header.
func (c Caller) Relay() string {
	role := c.Role.String()
	if c.RawExec {
		role += rawExecMark
	}
	return strings.Join(append([]string{role}, c.Namespaces...), " ")
}

func relayed(header string) (Caller, error) {
	words := strings.Split(header, " ")
	name, rawExec := strings.CutSuffix(words[0], rawExecMark)
	role, err := wire.Role(name).Parse()
	if err != nil {
		return Caller{}, denied("the node that passed this request on named no role that this one knows")
	}
	return Caller{Role: role, RawExec: rawExec, Namespaces: words[1:], Relayed: true}, nil
}
