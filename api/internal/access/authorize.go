package access

import (
	"strings"

	"caravan/model"
)

// Verb is a kind of thing that a caller does. Nobody may do the zero Verb.
type Verb uint8

// The verbs that are done in a namespace.
const (
	// ReadJobs also covers the allocs, deployments and evaluations of jobs.
	ReadJobs Verb = iota + 1
	ReadLogs
	ReadServices
	// ReadJobFiles shows the file that a job was submitted from, with the values of its variables.
	ReadJobFiles
	ReadAllocFiles
	ReadVariables
	// ChangeJobs also covers deployments, and stopping, signalling, restarting and collecting allocs.
	ChangeJobs
	ChangeVariables
	// Exec runs a command inside a task.
	Exec
)

// The verbs that are done to the cluster, whatever the namespace.
const (
	// ReadCluster shows nodes, pools and the agent, and the caller's own rights: nothing that is in a namespace.
	ReadCluster Verb = iota + Exec + 1
	ManageNodes
	ManageNamespaces
	ManageTokens
	ManageSnapshots
	ManageAlerts
)

// What stands for a namespace in a request that is not about a single one.
const (
	// AllNamespaces asks whether the caller may do the verb anywhere. A list that is allowed so must then ask for the
	// namespace of each item.
	AllNamespaces = "*"
	// Cluster asks for the verb in the cluster as a whole, and so in every namespace at once.
	Cluster = ""
)

// InNamespace reports whether the verb is done to things that lie in a namespace.
func (v Verb) InNamespace() bool { return v < ReadCluster }

// Role returns the least role that may do the verb, or zero if none may.
func (v Verb) Role() model.Role {
	switch v {
	case ReadJobs, ReadLogs, ReadServices, ReadCluster:
		return model.ReadOnly
	case ReadJobFiles, ReadAllocFiles, ReadVariables, ChangeJobs, ChangeVariables, Exec:
		return model.Deploy
	case ManageNodes, ManageNamespaces, ManageTokens, ManageSnapshots, ManageAlerts:
		return model.Admin
	}
	return 0
}

// May reports whether the caller may do a verb in a namespace. Every decision on access comes down to this.
func (c Caller) May(verb Verb, namespace string) bool {
	if task := c.Task; task != nil {
		// A reverse proxy runs as a task, and routes to the services of all namespaces.
		return verb == ReadServices || verb == ReadVariables && (namespace == task.Job.Namespace || namespace == AllNamespaces)
	}
	return verb.Role() != 0 && c.Role >= verb.Role() && c.reaches(verb, namespace)
}

// Authorize is [Caller.May], with the reason for a refusal.
func (c Caller) Authorize(verb Verb, namespace string) error {
	if !c.May(verb, namespace) {
		return c.refusal(verb)
	}
	return nil
}

func (c Caller) refusal(verb Verb) error {
	if c.Task != nil {
		return denied("a task's token reads services and the task's own variables, and nothing else")
	}
	if c.Scoped() && c.Role >= verb.Role() {
		// The namespace that was refused is not named: a lookup by ID would learn it that way.
		return denied("the token is only for the namespace %s; choose it with -namespace, or the parameter namespace",
			strings.Join(c.Namespaces, " or "))
	}
	return denied("this needs the %s role, and the token has only %s", verb.Role(), c.Role)
}
