package health

import (
	"time"

	"caravan/model"
)

// The conditions that a node can have.
const (
	DiskFull          model.ConditionCode = "disk-full"
	InodesFull        model.ConditionCode = "inodes-full"
	StoreFailing      model.ConditionCode = "store-failing"
	MemoryLow         model.ConditionCode = "memory-low"
	GCBacklog         model.ConditionCode = "gc-backlog"
	DiskHigh          model.ConditionCode = "disk-high"
	InodesHigh        model.ConditionCode = "inodes-high"
	MemoryStall       model.ConditionCode = "memory-stall"
	IOStall           model.ConditionCode = "io-stall"
	StoreSlow         model.ConditionCode = "store-slow"
	StartQueue        model.ConditionCode = "start-queue"
	GCFailing         model.ConditionCode = "gc-failing"
	WorkHeld          model.ConditionCode = "work-held"
	DataAwaited       model.ConditionCode = "data-awaited"
	DataUnreadable    model.ConditionCode = "data-unreadable"
	PeersWrongKey     model.ConditionCode = "peers-wrong-key"
	PeersIncompatible model.ConditionCode = "peers-incompatible"
	PeersUnreachable  model.ConditionCode = "peers-unreachable"
	ClockSkew         model.ConditionCode = "clock-skew"
	DriverUnhealthy   model.ConditionCode = "driver-unhealthy"
	StateSetAside     model.ConditionCode = "state-set-aside"
	LimitsOff         model.ConditionCode = "limits-off"
)

// condition declares a kind of trouble. It is raised once its gauge has been at the threshold for the delay,
// and clears once the gauge has been below the threshold by the margin for the hold.
type condition struct {
	code     model.ConditionCode
	severity model.Pressure
	cause    string // the gauge's subject follows it
	remedy   string
	gauge    func(*Config, *Readings) gauge
	delay    time.Duration
	margin   float64 // as a share of the threshold
	hold     time.Duration
	// symptomOf lists the conditions that explain this one. They come before it, and are no less severe.
	symptomOf codes
}

type codes = []model.ConditionCode

// conditions is constant. The worst come first.
var conditions = [...]condition{
	{
		code: DiskFull, severity: model.Critical, gauge: diskFull,
		delay: time.Second, margin: 1.0 / 3, hold: 5 * time.Second,
		cause:  "the disk that holds the data folder is nearly full",
		remedy: "Run `agent gc`, or free space on that disk.",
	},
	{
		code: InodesFull, severity: model.Critical, gauge: inodesFull,
		delay: time.Second, margin: 1.0 / 3, hold: 5 * time.Second,
		cause:  "the disk that holds the data folder has nearly no inodes left",
		remedy: "Run `agent gc`, or delete small files on that disk.",
	},
	{
		code: StoreFailing, severity: model.Critical, gauge: storeFailing,
		hold: 2 * time.Second, symptomOf: codes{DiskFull, InodesFull},
		cause:  "state.db cannot be written: ",
		remedy: "Check that the data folder's disk is writable, and look for I/O errors in `dmesg`.",
	},
	{
		code: MemoryLow, severity: model.Critical, gauge: memoryLow,
		delay: 2 * time.Second, margin: 1.0 / 3, hold: 10 * time.Second,
		cause:  "memory is nearly gone",
		remedy: "Stop what uses more than it reserved, or set aside memory for the host in `client { reserved }`.",
	},
	{
		code: GCBacklog, severity: model.Busy, gauge: gcBacklog,
		delay: 200 * time.Millisecond, hold: time.Second, symptomOf: codes{DiskFull, InodesFull},
		cause:  "garbage collection is behind",
		remedy: "Wait; `agent status` shows its progress. If it recurs, have tasks leave fewer files.",
	},
	{
		code: DiskHigh, severity: model.Busy, gauge: diskHigh,
		delay: time.Second, margin: 0.025, hold: 5 * time.Second, symptomOf: codes{DiskFull},
		cause:  "the disk is fuller than gc_disk_usage_threshold",
		remedy: "Free space on the data folder's disk, or raise `gc_disk_usage_threshold`.",
	},
	{
		code: InodesHigh, severity: model.Busy, gauge: inodesHigh,
		delay: time.Second, margin: 0.025, hold: 5 * time.Second, symptomOf: codes{InodesFull},
		cause:  "more inodes are in use than gc_inode_usage_threshold",
		remedy: "Delete small files on the data folder's disk, or raise `gc_inode_usage_threshold`.",
	},
	{
		code: MemoryStall, severity: model.Busy, gauge: memoryStall,
		delay: 10 * time.Second, margin: 0.5, hold: 10 * time.Second, symptomOf: codes{MemoryLow},
		cause:  "tasks are stalled waiting for memory",
		remedy: "Raise the `memory` of tasks that run at their limit, or move work off this node.",
	},
	{
		code: IOStall, severity: model.Busy, gauge: ioStall,
		delay: 30 * time.Second, margin: 0.5, hold: 10 * time.Second, symptomOf: codes{MemoryLow, GCBacklog, MemoryStall},
		cause:  "tasks are stalled waiting for disks",
		remedy: "Move work that reads or writes a lot off this node, or give it a faster disk.",
	},
	{
		code: StoreSlow, severity: model.Busy, gauge: storeSlow,
		margin: 0.5, hold: 10 * time.Second,
		symptomOf: codes{DiskFull, StoreFailing, MemoryLow, GCBacklog, MemoryStall, IOStall},
		cause:     "writes to state.db are slow",
		remedy:    "Put the data folder on a faster disk; a worn SD card is the usual reason.",
	},
	{
		code: StartQueue, severity: model.Busy, gauge: startQueue,
		delay: time.Second, margin: 0.5, hold: time.Second,
		symptomOf: codes{StoreFailing, MemoryLow, MemoryStall, IOStall, StoreSlow},
		cause:     "many allocs are waiting to start",
		remedy:    "Wait, or add nodes if it recurs.",
	},
	{
		code: GCFailing, gauge: gcFailing, hold: 10 * time.Second, // each retry forgets the failures for a moment
		cause:  "garbage collection cannot delete: ",
		remedy: "Remove what is in the way, such as a mount or an immutable file; it is tried again each `gc_interval`.",
	},
	{
		code: WorkHeld, gauge: workHeld, hold: time.Second,
		cause:  "work waits for a majority of the nodes: ",
		remedy: "Bring the missing nodes back, or run `agent node forget NAME` for each that is gone for good.",
	},
	{
		code: DataAwaited, gauge: dataAwaited, hold: time.Second,
		cause:  "work waits for its data: ",
		remedy: "`agent job why JOB` says where the data is, and which command lets the work go on.",
	},
	{
		code: DataUnreadable, gauge: dataUnreadable,
		cause:  "some data cannot be accounted for, and is kept: ",
		remedy: "Check the disk. Copy out what you need, delete that folder, and restart the agent.",
	},
	{
		code: PeersWrongKey, gauge: peersWrongKey, hold: 5 * time.Second,
		cause:  "peers have another cluster key: ",
		remedy: "Give every node the same `cluster { key_file }`, and restart those that had another.",
	},
	{
		code: PeersIncompatible, gauge: peersIncompatible, hold: 5 * time.Second,
		cause:  "peers speak an incompatible protocol: ",
		remedy: "Finish the upgrade, so that all nodes run compatible versions.",
	},
	{
		code: PeersUnreachable, gauge: peersUnreachable, delay: time.Second, hold: time.Second,
		cause:  "peers are unreachable: ",
		remedy: "Check that they run and that their peer and gossip ports are open, or run `agent node forget NAME`.",
	},
	{
		code: ClockSkew, gauge: clockSkew, delay: time.Second, margin: 0.5, hold: 5 * time.Second,
		cause:  "this node's clock differs from that of ",
		remedy: "Turn on time synchronisation on the node that is wrong: `timedatectl set-ntp true`.",
	},
	{
		code: DriverUnhealthy, gauge: driverUnhealthy, delay: 2 * time.Second, hold: 2 * time.Second,
		cause:  "a driver does not work: ",
		remedy: "Start or repair what the driver needs; the node notices by itself.",
	},
	{
		code: StateSetAside, gauge: stateSetAside,
		cause:  "unreadable state was set aside: ",
		remedy: "Check the disk. Peers restore what they hold; submit again whatever is still missing.",
	},
	{
		code: LimitsOff, gauge: limitsOff,
		cause:  "tasks have no cgroups, so ",
		remedy: "Run the agent as root, on a kernel with the memory and CPU cgroup controllers.",
	},
}
