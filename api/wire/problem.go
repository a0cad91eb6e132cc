package wire

import (
	"time"

	"caravan/model"
)

// Notice is a problem: something that needs a person's attention.
type Notice struct {
	ID       model.ProblemID
	Code     model.ProblemCode
	Critical bool   // work is being refused or held; otherwise it is a warning
	Subject  string // such as "node n2" or "job web"
	Problem  string // the cause
	Remedy   string `json:",omitempty"`
	Since    time.Time

	// These are set where the subject has them.
	Namespace string       `json:",omitempty"`
	JobID     string       `json:",omitempty"`
	NodeID    model.NodeID `json:",omitempty"`
	// AllocID and Task name the task whose standard error may say more.
	AllocID model.AllocID `json:",omitempty"`
	Task    string        `json:",omitempty"`

	Acknowledgeable bool `json:",omitempty"`
	Acknowledged    bool `json:",omitempty"`
}

// NoticeOf returns a problem as the API shows it.
func NoticeOf(p model.Problem) Notice {
	return Notice{
		ID: p.ID, Code: p.Code, Critical: p.Critical, Subject: p.Subject.Name, Problem: p.Cause, Remedy: p.Remedy, Since: p.Since,
		Namespace: p.Subject.Namespace, JobID: p.Subject.Job, NodeID: p.Subject.Node, AllocID: p.Alloc, Task: p.Task,
		Acknowledgeable: p.Occurrence != "", Acknowledged: p.Acknowledged,
	}
}

// ReceiverRequest adds a receiver of alerts. Without a format, the URL decides.
type ReceiverRequest struct {
	URL    string
	Format model.AlertFormat `json:",omitempty"`
}

// Receiver is a receiver of alerts, without the secret part of its URL.
type Receiver struct {
	Name   string
	Format model.AlertFormat
	Host   string
	// Failure says why the latest post failed, if it did.
	Failure string `json:",omitempty"`
}
