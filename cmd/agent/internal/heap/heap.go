// Package heap fits Go's garbage collector to a process that works in bursts and is idle in between.
//
// Left alone, the collector lets any heap double. That is too little for a small one, which is then collected many
// times in one burst, and too much for a large one. It also keeps the last burst's garbage for minutes.
package heap

import (
	"context"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

const (
	// headroom is how far the heap may grow between collections, within the bounds in percent of what is live.
	headroom                  = 24 << 20
	leastPercent, mostPercent = 50, 400
	// restingPercent holds between bursts. Only a collection tells that one has begun, so the first must come early
	// for the garbage of a small burst to be given back, but not so early that starting an agent causes it.
	restingPercent = 130

	// A burst is over once less than trickle has been allocated in a lull.
	lull    = time.Second
	trickle = 256 << 10
	// worthFreeing is how much must have been allocated since the last time for garbage to be given back.
	worthFreeing = 3 << 20
)

// Tend looks after this process's heap until ctx ends, unless the operator has set GOGC. It is woken by
// collections, so it costs an idle process nothing.
func Tend(ctx context.Context) {
	if os.Getenv("GOGC") != "" {
		return
	}
	var freedAt uint64
	for {
		pace(restingPercent)
		select {
		case <-nextCollection():
		case <-ctx.Done():
			return
		}
		if allocated := awaitLull(ctx); allocated-freedAt >= worthFreeing && ctx.Err() == nil {
			debug.FreeOSMemory()
			freedAt = allocated
		}
	}
}

// awaitLull gives a burst room until it is over, and returns how much has ever been allocated.
func awaitLull(ctx context.Context) uint64 {
	for collected := nextCollection(); ; {
		before := pace(mostPercent)
		select {
		case <-collected:
			collected = nextCollection()
		case <-time.After(lull):
			if now := pace(mostPercent); now-before < trickle {
				return now
			}
		case <-ctx.Done():
			return before
		}
	}
}

// pace sets how far a heap of the present size may grow, up to a limit in percent, and returns how much has ever
// been allocated.
func pace(limit int) (allocated uint64) {
	figures := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/stack:bytes"}, {Name: "/gc/heap/allocs:bytes"}}
	metrics.Read(figures)
	debug.SetGCPercent(min(percentFor(figures[0].Value.Uint64()+figures[1].Value.Uint64()), limit))
	return figures[2].Value.Uint64()
}

func percentFor(live uint64) int {
	return int(min(max(100*headroom/max(live, 1), leastPercent), mostPercent))
}

// nextCollection returns a channel that is closed after the next collection.
func nextCollection() <-chan struct{} {
	collected := make(chan struct{})
	runtime.AddCleanup(new(*byte), func(c chan struct{}) { close(c) }, collected)
	return collected
}
