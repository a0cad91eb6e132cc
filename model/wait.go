package model

import "time"

// WaitKind says what sort of thing a task lacks.
type WaitKind string

// The kinds of wait.
const (
	// WaitForValue is for a variable, key, file or secret that does not exist.
	WaitForValue WaitKind = "value"
	// WaitForShare is for a variable that the task's job may not read.
	WaitForShare WaitKind = "share"
	// WaitForVault is for a Vault that is sealed, slow or away, or that refuses the task.
	WaitForVault WaitKind = "vault"
)

// Wait is something that a task lacks. A pending task does not start without it. A running task goes on with what it
// was last given, which is no longer kept up to date. Every token can read a wait, so it holds no secret.
type Wait struct {
	Kind WaitKind
	// For names what is lacking, such as "variable shop/db" or "a token: Vault is sealed".
	For string
	// Remedy is what a person can do, if there is more to say than to supply the value.
	Remedy string
	Since  time.Time
}

// String returns what is lacking, and the remedy.
func (w Wait) String() string {
	if w.Remedy == "" {
		return w.For
	}
	return w.For + " (" + w.Remedy + ")"
}
