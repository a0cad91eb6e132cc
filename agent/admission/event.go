package admission

import (
	"net/netip"

	"caravan/model"
)

// event is something that has happened, for the machine to take in.
type event interface{ isEvent() }

// started comes first. The records are then what the node found on its own disk.
type started struct{}

// synced says that the node has synced with a peer, expects none, or has waited long enough.
type synced struct {
	// partly is set if the node has lost its state and no peer has answered yet. Another event follows when one does.
	partly bool
}

// recordsChanged names the allocs and the jobs whose records have changed.
type recordsChanged struct {
	allocs []model.AllocID
	jobs   map[model.JobKey]bool
}

// tasksListed names the allocs of which the drivers have tasks.
type tasksListed struct {
	allocs []model.AllocID
	// err is set if some driver could not list its tasks, so that there may be more.
	err error
}

// tasksRemoved answers removeTasks: every driver has confirmed that no process of the alloc is left.
type tasksRemoved struct{ alloc model.AllocID }

// portsProbed answers output.probe. It tells whether each port is free, those of earlier rounds included.
type portsProbed struct{ free map[netip.AddrPort]bool }

// runnerReported carries a runner's latest word on its alloc.
type runnerReported struct {
	report *model.Report
	// watched is set if a task of the alloc has been running under this runner.
	watched bool
}

// stopAsked is an order to stop that comes from this node, rather than from the job's steward.
type stopAsked struct {
	alloc model.AllocID
	stop  model.Stop
}

// poweringOff says that the machine is going off now.
type poweringOff struct {
	// othersServe is set if some other node can take work.
	othersServe bool
}

func (started) isEvent()        {}
func (synced) isEvent()         {}
func (recordsChanged) isEvent() {}
func (tasksListed) isEvent()    {}
func (tasksRemoved) isEvent()   {}
func (portsProbed) isEvent()    {}
func (runnerReported) isEvent() {}
func (stopAsked) isEvent()      {}
func (poweringOff) isEvent()    {}

// output is what follows from one event. The writes come first, and then the effects in their order.
type output struct {
	put     map[model.AllocID]*model.Report
	deleted []*model.Report
	effects []effect
	// probe lists the ports that the kernel must be asked about before the waiting offers can be answered.
	probe []netip.AddrPort
}

// effect is something for the loop to do. None of them blocks.
type effect interface{ isEffect() }

// startRunner gives an alloc a runner. The runner hears the other effects of the same event before it does anything.
type startRunner struct {
	alloc *model.Alloc
	// accepted is set for an offer that has just been accepted.
	accepted bool
}

// updateRunner passes on a placement that has changed.
type updateRunner struct{ alloc *model.Alloc }

// stopRunner passes on an order to stop.
type stopRunner struct {
	alloc model.AllocID
	stop  model.Stop
}

// giveTurn lets a runner go ahead with a rolling restart.
type giveTurn struct {
	alloc model.AllocID
	turn  int
}

// haltRunner stops an alloc's tasks, and leaves the alloc to start again after the boot.
type haltRunner struct{ alloc model.AllocID }

// dropRunner forgets the runner of an alloc that has ended.
type dropRunner struct{ alloc model.AllocID }

// removeTasks ends the tasks of an alloc that has no runner, however long that takes.
type removeTasks struct{ alloc model.AllocID }

// wakeCollector says that some alloc's folder may have become garbage.
type wakeCollector struct{}

func (startRunner) isEffect()   {}
func (updateRunner) isEffect()  {}
func (stopRunner) isEffect()    {}
func (giveTurn) isEffect()      {}
func (haltRunner) isEffect()    {}
func (dropRunner) isEffect()    {}
func (removeTasks) isEffect()   {}
func (wakeCollector) isEffect() {}
