package store

import (
	"cmp"
	"errors"
	"fmt"

	"caravan/model"
)

// Kind says what type of value a record holds. The numbers are part of the format.
type Kind uint8

// The kinds of record.
const (
	KindJob Kind = iota + 1
	KindVersion
	KindStewardship
	KindLedger
	KindPlacement
	KindReport
	KindDeployment
	KindEvaluation
	KindNode
	KindControl
	KindHealth
	KindMember
	KindVariable
	KindToken
	KindNamespace
	KindTick
	KindReceipt
	KindCounts // watchers see these as changes of KindVersion
	KindCopy
	KindDataOrder
	KindRevocation
	KindShare
	KindPreparation
	KindAcknowledgement
	KindLostWrite
	KindReceiver
	KindAlert
	KindDeliveryFailure
	KindSchedulerConfig

	// These name no record, but parts of the view that can be watched.
	KindLiveness
	KindCatalog

	kindCount
)

// secret reports whether records of the kind are encrypted at rest.
func (k Kind) secret() bool { return k == KindVariable || k == KindLostWrite || k == KindReceiver }

// Key names a record.
type Key struct {
	Kind Kind
	Name string
}

// Record is one value as it is stored and sent.
type Record struct {
	_struct struct{} `codec:",toarray"` //nolint:unused // The codec reads the tag.

	Key Key
	// Birth is the write that created the record. Updates keep it, so it tells the record from an
	// earlier or later one of the same key.
	Birth Dot
	// Dot is the latest write.
	Dot Dot
	// Rank decides between concurrent updates before their indexes do. It never falls.
	Rank uint64
	// Data is the encoded value. It is empty in a deletion.
	Data []byte
}

func (r *Record) deletion() bool { return len(r.Data) == 0 }

// stamp gives a value the indexes of its record.
func (r *Record) stamp(value Value) {
	stamp := value.Stamped()
	stamp.CreateIndex, stamp.ModifyIndex = r.Birth.Index, r.Dot.Index
}

// beats orders the records of one key. A write made after seeing another has a higher index and no lower rank, so it
// wins.
//
// A key that was created twice is decided by the creations alone, which no update changes. Otherwise A could drop its
// record for B's, while B, having just seen an update of A's, dropped its own. Each would then take the other's
// record for deleted, and the key would be gone.
func (r *Record) beats(other *Record) bool {
	return cmp.Or(r.Birth.compare(other.Birth), cmp.Compare(r.Rank, other.Rank), r.Dot.compare(other.Dot)) > 0
}

// Value is a pointer to one of the model's stored types.
type Value interface{ Stamped() *model.Stamp }

// head is the record that makes a job exist, and names its current version.
type head struct {
	model.Stamp

	Job      model.JobKey
	Revision model.RevisionID
}

func keyOf(value Value) Key {
	switch v := value.(type) {
	case *head:
		return jobKey(KindJob, v.Job)
	case *model.Tick:
		return Key{KindTick, fmt.Sprintf("%s/%s/%d/%d", v.Job.Namespace, v.Job.ID, v.At.Unix(), v.Term)}
	case *model.Receipt:
		return Key{KindReceipt, string(v.Request)}
	case *model.Job:
		if v.Base != "" {
			return Key{KindCounts, string(v.Revision)}
		}
		return Key{KindVersion, string(v.Revision)}
	case *model.Stewardship:
		return jobKey(KindStewardship, v.Family)
	case *model.Ledger:
		return jobKey(KindLedger, v.Job)
	case *model.Placement:
		return Key{KindPlacement, string(v.ID)}
	case *model.Report:
		return Key{KindReport, string(v.Alloc)}
	case *model.Deployment:
		return Key{KindDeployment, string(v.ID)}
	case *model.Evaluation:
		return Key{KindEvaluation, string(v.ID)}
	case *model.Node:
		return Key{KindNode, string(v.ID)}
	case *model.NodeControl:
		return Key{KindControl, string(v.Node)}
	case *model.NodeHealth:
		return Key{KindHealth, string(v.Node)}
	case *model.Member:
		return Key{KindMember, string(v.Node)}
	case *model.Variable:
		return Key{KindVariable, v.Key.Namespace + "/" + v.Key.Path}
	case *model.Share:
		return Key{KindShare, v.Job.Namespace + "/" + v.Job.ID + " " + v.Prefix} // a prefix has no space
	case *model.Token:
		return Key{KindToken, string(v.ID)}
	case *model.Revocation:
		return Key{KindRevocation, string(v.Token)}
	case *model.SchedulerConfig:
		return Key{KindSchedulerConfig, "scheduler"}
	case *model.Namespace:
		return Key{KindNamespace, v.Name}
	case *model.Copy:
		return Key{KindCopy, string(v.ID)}
	case *model.Preparation:
		return Key{KindPreparation, fmt.Sprintf("%s %q %q %q %d %x", v.Node, v.Slot.Job.Namespace, v.Slot.Job.ID, v.Slot.Group, v.Slot.Index, v.RunDigest)}
	case *model.DataOrder:
		return Key{KindDataOrder, string(v.Copy) + string(v.Alloc) + "/" + v.Only.Namespace + "/" + v.Only.ID}
	case *model.Acknowledgement:
		return Key{KindAcknowledgement, string(v.Problem)}
	case *model.LostWrite:
		return Key{KindLostWrite, v.ID}
	case *model.Receiver:
		return Key{KindReceiver, v.Name}
	case *model.Alert:
		return Key{KindAlert, string(v.Receiver) + "/" + string(v.Problem.ID)}
	case *model.DeliveryFailure:
		return Key{KindDeliveryFailure, string(v.Receiver)}
	default:
		panic(fmt.Sprintf("store: %T is not a stored type", value))
	}
}

func jobKey(kind Kind, job model.JobKey) Key { return Key{kind, job.Namespace + "/" + job.ID} }

// blank returns an empty value of a kind, or nil for a kind that a later release added.
func blank(kind Kind) Value {
	switch kind {
	case KindJob:
		return new(head)
	case KindTick:
		return new(model.Tick)
	case KindReceipt:
		return new(model.Receipt)
	case KindVersion, KindCounts:
		return new(model.Job)
	case KindStewardship:
		return new(model.Stewardship)
	case KindLedger:
		return new(model.Ledger)
	case KindPlacement:
		return new(model.Placement)
	case KindReport:
		return new(model.Report)
	case KindDeployment:
		return new(model.Deployment)
	case KindEvaluation:
		return new(model.Evaluation)
	case KindNode:
		return new(model.Node)
	case KindControl:
		return new(model.NodeControl)
	case KindHealth:
		return new(model.NodeHealth)
	case KindMember:
		return new(model.Member)
	case KindVariable:
		return new(model.Variable)
	case KindShare:
		return new(model.Share)
	case KindToken:
		return new(model.Token)
	case KindRevocation:
		return new(model.Revocation)
	case KindSchedulerConfig:
		return new(model.SchedulerConfig)
	case KindNamespace:
		return new(model.Namespace)
	case KindCopy:
		return new(model.Copy)
	case KindPreparation:
		return new(model.Preparation)
	case KindDataOrder:
		return new(model.DataOrder)
	case KindAcknowledgement:
		return new(model.Acknowledgement)
	case KindLostWrite:
		return new(model.LostWrite)
	case KindReceiver:
		return new(model.Receiver)
	case KindAlert:
		return new(model.Alert)
	case KindDeliveryFailure:
		return new(model.DeliveryFailure)
	default:
		return nil
	}
}

// Value decodes a record. It returns nil and no error for a kind that it does not know.
func (c Codec) Value(r *Record) (Value, error) {
	value := blank(r.Key.Kind)
	if value == nil {
		return nil, nil
	}
	if err := c.Decode(r.Data, value); err != nil {
		return nil, err
	}
	if keyOf(value) != r.Key {
		return nil, errors.New("its value belongs to another key")
	}
	if err := wellFormed(value); err != nil {
		return nil, err
	}
	r.stamp(value)
	return value, nil
}

// wellFormed checks what readers of the view take for granted.
func wellFormed(value Value) error {
	switch v := value.(type) {
	case *model.Job:
		for _, group := range v.Groups {
			if group == nil || group.Count < 0 || group.Count > model.MaxCount {
				return errors.New("it has a malformed group")
			}
			for _, task := range group.Tasks {
				if task == nil {
					return errors.New("it has a malformed task")
				}
			}
		}
	case *model.Placement:
		if v.Index < 0 {
			return errors.New("its index is negative")
		}
	case *model.NodeHealth:
		if v.Pressure > model.Critical {
			return errors.New("its pressure is out of range")
		}
	case *model.Token:
		if v.Role > model.Admin {
			return errors.New("its role is out of range")
		}
	}
	return nil
}
