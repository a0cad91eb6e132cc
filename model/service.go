package model

import (
	"slices"
	"time"
)

// AddressMode says which of an alloc's addresses a service or check uses.
type AddressMode string

// The address modes.
const (
	AddressAuto   AddressMode = "auto"
	AddressHost   AddressMode = "host"
	AddressDriver AddressMode = "driver"
	AddressAlloc  AddressMode = "alloc"
)

// ServiceSpec is a service as a job declares it. Its strings may hold ${...} references.
type ServiceSpec struct {
	Name        string
	Task        string // the task that declared it; empty for the group
	Provider    string // "nomad" or "consul"; both go into the same catalog
	Port        string // a port's label, or a number
	Address     string
	AddressMode AddressMode
	Tags        []string
	CanaryTags  []string
	Meta        map[string]string
	CanaryMeta  map[string]string
	Checks      []Check
}

// CheckType says how a check probes.
type CheckType string

// The check types.
const (
	HTTPCheck   CheckType = "http"
	TCPCheck    CheckType = "tcp"
	GRPCCheck   CheckType = "grpc"
	ScriptCheck CheckType = "script"
)

// OnUpdate says what a check must report for its alloc to count as healthy in a rollout.
type OnUpdate string

// The OnUpdate rules.
const (
	RequireHealthy OnUpdate = "require_healthy"
	IgnoreWarnings OnUpdate = "ignore_warnings"
	IgnoreCheck    OnUpdate = "ignore"
)

// Check is a probe of a service, with what it inherits from that service filled in.
type Check struct {
	Name        string
	Type        CheckType
	Task        string // where a script runs, and what a restart hits; empty for all tasks
	Port        string
	AddressMode AddressMode
	Interval    time.Duration
	Timeout     time.Duration

	TLS           bool // https, or gRPC over TLS
	TLSServerName string
	TLSSkipVerify bool
	Method        string
	Path          string
	Header        map[string][]string
	Body          string
	GRPCService   string
	Command       string
	Args          []string

	InitialStatus          CheckStatus
	SuccessBeforePassing   int
	FailuresBeforeWarning  int
	FailuresBeforeCritical int
	OnUpdate               OnUpdate
	Restart                *CheckRestart
}

// CheckRestart restarts a task whose check keeps failing.
type CheckRestart struct {
	Limit          int
	Grace          time.Duration
	IgnoreWarnings bool
}

// CheckStatus is a check's verdict.
type CheckStatus string

// The check statuses.
const (
	CheckPending CheckStatus = "pending"
	CheckPassing CheckStatus = "success"
	CheckWarning CheckStatus = "warning"
	CheckFailing CheckStatus = "failure"
)

// CheckResult is a check's verdict, and the probe that last changed it.
type CheckResult struct {
	Name       string
	Status     CheckStatus
	OnUpdate   OnUpdate
	Output     string
	StatusCode int
	Since      time.Time
}

// ServiceInstance is an entry of the service catalog: one service of one running alloc.
type ServiceInstance struct {
	ID       string
	Name     string
	Task     string
	Provider string
	Address  string
	Port     int
	Tags     []string
	Meta     map[string]string
	Checks   []CheckResult
}

// Healthy reports whether every check has passed or only warns.
func (s *ServiceInstance) Healthy() bool {
	for _, c := range s.Checks {
		if c.Status != CheckPassing && c.Status != CheckWarning {
			return false
		}
	}
	return true
}

// InDoubt reports whether a check that bears on the alloc's health is pending or failing.
func (s *ServiceInstance) InDoubt() bool {
	return slices.ContainsFunc(s.Checks, func(c CheckResult) bool {
		return c.OnUpdate != IgnoreCheck && (c.Status == CheckPending || c.Status == CheckFailing)
	})
}

// Endpoint is a catalog entry together with where it runs.
type Endpoint struct {
	*ServiceInstance
	Alloc *Alloc
	Node  *Node
}
