package model

import (
	"encoding/json"
	"io/fs"
	"time"
)

// DriverName names a way to run tasks.
type DriverName string

// The drivers.
const (
	RawExec DriverName = "raw_exec"
	Exec    DriverName = "exec"
	Docker  DriverName = "docker"
)

// Hook says when a task runs, relative to its group's main tasks.
type Hook string

// The lifecycle hooks.
const (
	Main      Hook = ""
	Prestart  Hook = "prestart"
	Poststart Hook = "poststart"
	Poststop  Hook = "poststop"
)

// Task is one process or container. Its strings may hold ${...} references that are resolved on the node.
type Task struct {
	Name   string
	Driver DriverName
	Config json.RawMessage // the driver's own settings, as a JSON object
	User   string
	Env    map[string]string
	Meta   map[string]string

	Hook    Hook
	Sidecar bool
	Leader  bool

	Resources     TaskResources
	Restart       Restart
	KillSignal    string // empty for the driver's default
	KillTimeout   time.Duration
	ShutdownDelay time.Duration
	Logs          Logs

	Artifacts    []Artifact
	Templates    []Template
	VolumeMounts []VolumeMount
	PayloadFile  string   // where under local/ a dispatch's payload is written
	Identity     Identity // the default one, which opens the API to the task
	Actions      []Action

	Identities []WorkloadIdentity // read them with AllIdentities
	Vault      *Vault
	Secrets    []SecretBlock
}

// TaskResources is what a task reserves and may use.
type TaskResources struct {
	CPU         int // MHz; zero if Cores is set
	Cores       int
	MemoryMB    int
	MemoryMaxMB int // the hard limit if above MemoryMB; -1 for none
	SecretsMB   int
}

// Logs says how a task's output is kept.
type Logs struct {
	Disabled      bool
	MaxFiles      int
	MaxFileSizeMB int
}

// ArtifactMode says whether an artifact is a file or a folder.
type ArtifactMode string

// The artifact modes.
const (
	ArtifactAny  ArtifactMode = "any"
	ArtifactFile ArtifactMode = "file"
	ArtifactDir  ArtifactMode = "dir"
)

// Artifact is a download that a task needs before it starts.
type Artifact struct {
	Source      string
	Destination string
	Mode        ArtifactMode
	Options     map[string]string
	Headers     map[string]string
	Insecure    bool
	Chown       bool
}

// ChangeMode says what happens to a running task when one of its templates changes.
type ChangeMode string

// The change modes.
const (
	ChangeNoop    ChangeMode = "noop"
	ChangeRestart ChangeMode = "restart"
	ChangeSignal  ChangeMode = "signal"
	ChangeScript  ChangeMode = "script"
)

// Template is a file that is rendered for a task and kept up to date.
type Template struct {
	Source        string // a path in the task's folder, if Data is empty
	Data          string
	Destination   string
	LeftDelim     string
	RightDelim    string
	Perms         fs.FileMode
	UID, GID      *int
	Env           bool
	Once          bool
	ErrMissingKey bool
	WaitMin       time.Duration
	WaitMax       time.Duration
	Splay         time.Duration
	ChangeMode    ChangeMode
	ChangeSignal  string
	ChangeScript  *Script
}

// Script is a command that is run inside a task when a template changes.
type Script struct {
	Command          string
	Args             []string
	Timeout          time.Duration
	FailOnError      bool
	RunOnFirstRender bool
}

// VolumeMount puts one of the group's volumes into a task.
type VolumeMount struct {
	Volume       string
	Destination  string
	ReadOnly     bool
	Propagation  string
	SELinuxLabel string
}

// Identity says how a task is given its API token. The zero value gives it none.
type Identity struct {
	Env      bool
	File     bool
	Filepath string // empty for secrets/nomad_token
}

// Action is a named command that operators can run inside a task.
type Action struct {
	Name    string
	Command string
	Args    []string
}
