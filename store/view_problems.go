package store

import "caravan/model"

// problemRecords is the part of the view that problems and alerts keep for themselves.
type problemRecords struct {
	acknowledgements map[model.ProblemID]*model.Acknowledgement
	lostWrites       map[string]*model.LostWrite
	receivers        map[string]*model.Receiver
	alerts           map[Key]*model.Alert
	deliveryFailures map[model.ReceiverID]*model.DeliveryFailure
}

// change stores a value, or removes the subject if the value is nil.
func (r *problemRecords) change(subject, value Value) {
	switch s := subject.(type) {
	case *model.Acknowledgement:
		assign(&r.acknowledgements, s.Problem, as[model.Acknowledgement](value))
	case *model.LostWrite:
		assign(&r.lostWrites, s.ID, as[model.LostWrite](value))
	case *model.Receiver:
		assign(&r.receivers, s.Name, as[model.Receiver](value))
	case *model.Alert:
		assign(&r.alerts, keyOf(s), as[model.Alert](value))
	case *model.DeliveryFailure:
		assign(&r.deliveryFailures, s.Receiver, as[model.DeliveryFailure](value))
	}
}

// Acknowledgement returns the latest acknowledgement of a problem, or nil.
func (v *View) Acknowledgement(id model.ProblemID) *model.Acknowledgement {
	return v.problems.acknowledgements[id]
}

// Acknowledgements lists them all.
func (v *View) Acknowledgements() []*model.Acknowledgement {
	return values(v.problems.acknowledgements)
}

// LostWrites lists the writes that have lost in a partition, and that nobody has acknowledged.
func (v *View) LostWrites() []*model.LostWrite { return values(v.problems.lostWrites) }

// Receiver returns the receiver of that name, or nil.
func (v *View) Receiver(name string) *model.Receiver { return v.problems.receivers[name] }

// Receivers lists the receivers of alerts.
func (v *View) Receivers() []*model.Receiver { return values(v.problems.receivers) }

// Alerts lists what each receiver has been told of.
func (v *View) Alerts() []*model.Alert { return values(v.problems.alerts) }

// DeliveryFailure returns why posts to a receiver fail, or nil if they do not.
func (v *View) DeliveryFailure(id model.ReceiverID) *model.DeliveryFailure {
	return v.problems.deliveryFailures[id]
}

// DeliveryFailures lists them all.
func (v *View) DeliveryFailures() []*model.DeliveryFailure {
	return values(v.problems.deliveryFailures)
}

// OlderThan returns a node whose schema is below the given one, and that is not forgotten, or nil.
func (v *View) OlderThan(schema model.Schema) *model.NodeState {
	for _, node := range v.Nodes() {
		if node.Schema < schema && !node.Control.Forgotten {
			return node
		}
	}
	return nil
}
