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

	// A burst is over once less than trickle has been allocated in a lull.
	lull    = time.Second
	trickle = 256 << 10
	// worthFreeing is how much must have been allocated since the last time for garbage to be given back.
	worthFreeing = 4 << 20
)

// Tend looks after this process's heap until ctx ends, unless the operator has set GOGC. It is woken by
// collections, so it costs an idle process nothing.
func Tend(ctx context.Context) {
	if os.Getenv("GOGC") != "" {
		return
	}
	var freedAt uint64
	for collected := nextCollection(); ; {
		now := fit()
		var over <-chan time.Time
		if now-freedAt >= worthFreeing {
			over = time.After(lull)
		}
		select {
		case <-collected:
			collected = nextCollection()
		case <-over:
			if latest := fit(); latest-now < trickle {
				debug.FreeOSMemory()
				freedAt = latest
			}
		case <-ctx.Done():
			return
		}
	}
}

// fit sets the collector's pace for the heap's present size, and returns how much has ever been allocated.
func fit() (allocated uint64) {
	figures := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/stack:bytes"}, {Name: "/gc/heap/allocs:bytes"}}
	metrics.Read(figures)
	debug.SetGCPercent(percentFor(figures[0].Value.Uint64() + figures[1].Value.Uint64()))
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
