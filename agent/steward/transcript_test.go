package steward

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"caravan/internal/bubble"
	"caravan/internal/transcript"
	"caravan/model"
	"caravan/store"
)

// TestTranscripts plays the cases in testdata. A case starts with "== title" and a cluster of its own. Its lines are
// commands, comments and, indented, what each node's machine put out. `go test -update` writes the last anew.
//
// Nothing travels between nodes unless a command says so:
//
//	nodes a,b,c       start a cluster; a node whose name is in capitals is of schema 0, and its machine never runs
//	a: REQUEST        give a's machine a request (see parseRequest), and then the passes that it asks for
//	a: restart        give a a new machine, and a: gc, a: sweep and a: pass JOB those events
//	a: read JOB       begin a pass, which a: resume ends
//	a: clock 1h       set a's clock
//	a: old-tick JOB   mark the latest minute in the ledger alone, as a steward of schema 0 does
//	push a b          bring a's records to b
//	fence a b         have a fence b
//	sync              have all that can reach each other do both, until there is nothing new
//	split a b,c       cut a cluster into sides; heal joins them
//	accept, finish J  have nodes accept their offers, or end a job's allocs; fail J ends them badly
//	wait 5s           let time pass, and sync; with &, do not sync
func TestTranscripts(t *testing.T) {
	transcript.Run(t, func(t *testing.T, file string) string {
		var got strings.Builder
		for _, script := range strings.SplitAfter(file, "\n\n") {
			bubble.Test(t, func(t *testing.T) { play(t, script, &got) })
		}
		return got.String()
	})
}

func play(t *testing.T, script string, out *strings.Builder) {
	c := newTestCluster(t, out)
	for words := range transcript.Commands(script, out) {
		if words[0] == "==" {
			continue
		}
		// No two commands happen at the same time, so that no order depends on the random names of writers.
		time.Sleep(time.Millisecond)
		if name, addressed := strings.CutSuffix(words[0], ":"); addressed {
			c.node(name).run(words[1], words[2:])
		} else {
			c.run(words[0], words[1:])
		}
	}
}

func (c *testCluster) run(verb string, args []string) {
	switch verb {
	case "nodes":
		c.start(strings.Split(args[0], ","))
	case "push":
		c.node(args[1]).pull(c.node(args[0]))
		c.node(args[1]).settle()
	case "fence":
		c.node(args[0]).fencePeer(c.node(args[1]))
		c.node(args[0]).settle()
	case "sync":
		c.sync()
	case "split", "heal":
		c.split(args)
	case "accept":
		c.report("", func(*model.Report) {})
	case "fail":
		c.report(args[0], func(r *model.Report) { r.Cause, r.Ended = model.CauseTaskFailed, time.Now() })
	case "finish":
		c.report(c.idOf(args[0]), func(r *model.Report) { r.Cause, r.Ended = model.CauseFinished, time.Now() })
	case "wait":
		c.wait(must(time.ParseDuration(args[0])), len(args) == 1)
	default:
		c.t.Fatalf("unknown command %q", verb)
	}
}

func (n *testNode) run(verb string, args []string) {
	switch verb {
	case "restart":
		n.restart()
	case "gc":
		n.handle(jobDue{key: keyOf(args[0]), collectAll: true})
	case "sweep":
		n.handle(sweepDue{})
	case "pass":
		n.handle(jobDue{key: keyOf(args[0])})
	case "read":
		n.suspended = n.step(jobDue{key: keyOf(args[0])}).then
		return
	case "resume":
		e := n.suspended
		n.suspended = nil
		n.handle(e)
	case "clock":
		n.skew = must(time.ParseDuration(args[0]))
		for _, other := range n.cluster.nodes {
			other.inbox.flag(func(n *news) { n.standing = true })
		}
	case "old-tick":
		n.store.Write(func(tx *store.Tx) {
			ledger := *tx.Ledger(keyOf(args[0]))
			ledger.LastTick = time.Now().Truncate(time.Minute)
			tx.PutLedger(0, &ledger)
		})
	default:
		if receipt := n.handle(n.parseRequest(verb, args)).receipt; receipt != nil && receipt.Job.ID != "" {
			n.handle(jobDue{key: receipt.Job})
		}
	}
	n.settle()
}

// parseRequest reads a verb, a job or a variable, and options such as count=3. With as=NAME, "resend NAME" repeats it.
func (n *testNode) parseRequest(verb string, args []string) Request {
	c, o := n.cluster, options{}
	for _, word := range args[1:] {
		key, value, _ := strings.Cut(word, "=")
		o[key] = value
	}
	c.serial++
	r := Request{Job: keyOf(c.idOf(args[0])), Eval: model.EvalID("r" + strconv.Itoa(c.serial))}
	switch verb {
	case "resend":
		return c.requests[args[0]]
	case "submit":
		r.Submit = &Submit{Job: o.job(r.Job)}
	case "scale":
		r.Scale = &Scale{Group: "g", Count: new(o.number("count", 1))}
	case "stop":
		r.Stop = &Stop{Purge: o.has("purge"), NoDelay: o.has("no-delay")}
	case "dispatch":
		r.Dispatch = &Dispatch{Priority: o.number("priority", 0)}
	case "tag", "untag":
		r.Tag = &Tag{Name: o["name"], Remove: verb == "untag"}
	case "set", "unset":
		r.Job, r.Variable = variablesKey(), &VariableChange{Key: model.VariableKey{Namespace: "default", Path: args[0]}}
		if verb == "set" {
			r.Variable.Items = map[string]string{"value": o["value"]}
		}
		if o.has("if") {
			r.Variable.CheckIndex = new(c.indexOfValue[o["if"]])
		}
	default:
		c.t.Fatalf("unknown request %q", verb)
	}
	c.requests[o["as"]] = r
	return r
}

func keyOf(job string) model.JobKey { return model.JobKey{Namespace: model.DefaultNamespace, ID: job} }

type options map[string]string

func (o options) has(key string) bool {
	_, has := o[key]
	return has
}

func (o options) number(key string, otherwise int) int {
	if !o.has(key) {
		return otherwise
	}
	return must(strconv.Atoi(o[key]))
}

// job returns a job of one group. A node has room for ten of its allocs, unless memory says otherwise.
func (o options) job(key model.JobKey) *model.Job {
	task := &model.Task{Name: "t", Driver: model.RawExec, Resources: model.TaskResources{MemoryMB: o.number("memory", 100)}}
	job := &model.Job{
		Key: key, Type: model.Service, Priority: o.number("priority", 50), Datacenters: []string{"*"}, NodePool: "all",
		Groups: []*model.Group{{
			Name: "g", Count: o.number("count", 1), Tasks: []*model.Task{task}, Disconnect: model.Disconnect{Replace: true},
		}},
	}
	job.Meta = map[string]string{model.MetaAfter: o["after"], model.MetaMaxRunning: o["max"]}
	job.Digest = model.Digest{byte(len(o["after"])), byte(o.number("max", 0))}
	if o.has("batch") || o.has("minutely") || o.has("parameterized") {
		job.Type = model.Batch
	}
	if o.has("minutely") {
		job.Periodic = &model.Periodic{Enabled: true, Crons: []string{"* * * * *"}, ProhibitOverlap: o.has("no-overlap")}
	}
	if o.has("parameterized") {
		job.Parameterized = &model.Parameterized{Payload: model.PayloadOptional}
	}
	return job
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
