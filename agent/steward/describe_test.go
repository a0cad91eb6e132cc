package steward

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"caravan/model"
	"caravan/store"
)

func (n *testNode) say(text string) { fmt.Fprintf(n.cluster.out, "    %s  %s\n", n.id, text) }

// describe puts an output into the transcript. Writes that are stored together share a line.
func (n *testNode) describe(e event, out output) {
	c := n.cluster
	var parts []string
	for _, w := range out.writes {
		parts = append(parts, c.describeWrite(w))
	}
	if out.fence {
		parts = append(parts, "fence")
	}
	if len(parts) > 0 {
		n.say(strings.Join(parts, "; "))
	}
	if read, isPass := e.(jobRead); isPass && out.then == nil && n.machine.yielding[read.due.key] != 0 {
		n.say(read.due.key.ID + " yields")
	}
	if _, isRequest := e.(Request); isRequest {
		n.say("=> " + c.describeAnswer(out))
	}
}

func (c *testCluster) describeAnswer(out output) string {
	switch {
	case out.err != nil:
		return out.err.Error()
	case out.conflict != nil && out.conflict.Variable != nil:
		return "conflict with " + out.conflict.Variable.Items["value"]
	case out.conflict != nil:
		return "conflict with no value"
	case out.receipt == nil:
		return "not ready"
	case out.receipt.Variable != nil:
		for value, index := range c.indexOfValue {
			if index == out.receipt.Variable.ModifyIndex {
				return "done, with the index of " + value
			}
		}
	}
	return strings.TrimSpace("done " + c.name(out.receipt.Job))
}

func (c *testCluster) describeWrite(w write) string {
	verb := ""
	if w.op == remove || w.op == withdraw {
		verb = string(w.op) + " "
	}
	switch v := w.value.(type) {
	case *model.Stewardship:
		return fmt.Sprintf("term %d of %s", v.Term.Round(), v.Family.ID)
	case *model.Job:
		if w.op != putVersion && w.op != putAskedVersion {
			return fmt.Sprintf("%s %s", w.op, c.name(v.Key))
		}
		return fmt.Sprintf("%s v%d", c.name(v.Key), v.Version) + when(v.Base != "", " as counts") + when(v.Stopped, " stopped") +
			when(v.Priority != 50, " of priority "+strconv.Itoa(v.Priority))
	case *model.Placement:
		return verb + c.describePlacement(v)
	case *model.Ledger:
		return "ledger" + when(!v.LastTick.IsZero(), " at "+v.LastTick.UTC().Format("15:04")) + when(len(v.Waiting) > 0, " waiting") + describeGates(v) +
			when(v.TickHeld != "", " with a tick held")
	case *model.Tick:
		return verb + when(v.Claimed && verb == "", "claim ") + "tick " + v.At.UTC().Format("Jan 2 15:04")
	case *model.Evaluation:
		return verb + "eval" + when(v.Done, " done")
	case *model.Receipt:
		return verb + "receipt"
	case *model.Variable:
		if verb != "" {
			return verb + v.Key.Path
		}
		c.indexOfValue[v.Items["value"]] = v.ModifyIndex
		return v.Key.Path + " = " + v.Items["value"]
	default:
		return verb + typeName(v)
	}
}

func describeGates(ledger *model.Ledger) (text string) {
	for _, short := range ledger.Waiting {
		text += when(short.Gate == model.GateQueue, " in the queue") + when(short.Gate != model.GateQueue && short.Gate != "", " ("+short.Held+")")
	}
	return text
}

// idOf returns the ID of the child that has a label, or else the word itself.
func (c *testCluster) idOf(word string) string {
	for id, label := range c.labels {
		if label == word {
			return id
		}
	}
	return word
}

func typeName(value store.Value) string {
	return strings.ToLower(strings.TrimPrefix(fmt.Sprintf("%T", value), "*model."))
}

func (c *testCluster) describePlacement(p *model.Placement) string {
	label := c.label("alloc", string(p.ID))
	switch {
	case p.Node == "":
		return label
	case p.Stop != nil:
		return fmt.Sprintf("stop %s (%s)", label, p.Stop.Cause) + when(p.Stop.NoDelay, " without delay")
	case p.Claim != nil:
		return fmt.Sprintf("claim %s on %s without %s", label, p.Node, p.Claim.Without)
	case p.Amended:
		return "amend " + label
	default:
		return fmt.Sprintf("offer %s of %s to %s", label, c.name(p.Job), p.Node)
	}
}

// name returns a job's ID, with a time or a number in place of a child's suffix.
func (c *testCluster) name(key model.JobKey) string {
	if parent, seconds, found := strings.Cut(key.ID, model.PeriodicMarker); found {
		return parent + "/" + time.Unix(must(strconv.ParseInt(seconds, 10, 64)), 0).UTC().Format("15:04")
	}
	if parent, _, found := strings.Cut(key.ID, model.DispatchMarker); found {
		return c.label(parent+"/", key.ID)
	}
	return key.ID
}

// label numbers IDs in the order in which they first appear.
func (c *testCluster) label(prefix, id string) string {
	if c.labels[id] == "" {
		number := 1
		for _, label := range c.labels {
			if strings.HasPrefix(label, prefix) {
				number++
			}
		}
		c.labels[id] = prefix + strconv.Itoa(number)
	}
	return c.labels[id]
}

func when(condition bool, text string) string {
	if condition {
		return text
	}
	return ""
}
