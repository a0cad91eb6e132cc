package sim_test

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"runtime/debug"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"caravan/sim"
)

var (
	seeds = flag.Uint64("seeds", defaultSeeds, "how many seeds TestSeeds plays")
	from  = flag.Uint64("from", 1, "the first seed")
	seed  = flag.Uint64("seed", 0, "play this seed in this process, and then as many more as -more says")
	more  = flag.Uint64("more", 0, "see -seed")
	teeth = flag.Bool("teeth", teethInCI && os.Getenv("CI") == "true", "show that the seeds catch broken rules")
	// A seed that spins, or waits for a mutex, stops its bubble's clock, so nothing inside can notice.
	hangAfter = flag.Duration("hang", 2*time.Minute, "how much real time a seed may take")
)

const (
	// batch is how many seeds one process plays.
	batch = 10
	// mostFailures is how many failed seeds are enough to go on with.
	mostFailures = 3
)

// TestSeeds plays seeds on all cores. Worlds cannot share a process, and one that panics takes its process with
// it, so the seeds are played by copies of this test binary.
func TestSeeds(t *testing.T) {
	if *seed != 0 {
		playHere(t)
		return
	}
	var next, failures atomic.Uint64
	var workers sync.WaitGroup
	for range runtime.GOMAXPROCS(0) {
		workers.Go(func() {
			for first := next.Add(batch) - batch; first < *seeds && failures.Load() < mostFailures; first = next.Add(batch) - batch {
				if err := playApart(t, os.Args[0], *from+first, min(batch, *seeds-first)); err != nil {
					failures.Add(1)
					t.Error(err)
				}
			}
		})
	}
	workers.Wait()
}

func playHere(t *testing.T) {
	// A world's heap is small and short-lived, and is collected when it ends.
	defer debug.SetGCPercent(debug.SetGCPercent(1000))
	for n := *seed; n <= *seed+*more && !t.Failed(); n++ {
		fmt.Printf("playing seed %d\n", n)
		hang := time.AfterFunc(*hangAfter, func() {
			debug.SetTraceback("all")
			panic("the seed hangs")
		})
		t.Run(strconv.FormatUint(n, 10), func(t *testing.T) { sim.Play(t, n) })
		hang.Stop()
	}
}

// playApart has a test binary play some seeds, until one fails.
func playApart(t *testing.T, binary string, first, count uint64) error {
	command := exec.CommandContext(t.Context(), binary, "-test.run=^TestSeeds$",
		"-seed="+strconv.FormatUint(first, 10), "-more="+strconv.FormatUint(count-1, 10))
	// A world mostly does one thing at a time, which is cheapest on one processor.
	command.Env = append(os.Environ(), "GOMAXPROCS=1")
	output, err := command.CombinedOutput()
	if err == nil {
		return nil
	}
	played := regexp.MustCompile(`(?m)^playing seed (\d+)\n`).FindAllSubmatchIndex(output, -1)
	if len(played) == 0 {
		return errors.Join(err, errors.New(string(output)))
	}
	last := played[len(played)-1]
	return fmt.Errorf("seed %[1]s failed:\n%[2]s\nA seed fixes the faults but not the order of goroutines, so repeat it:\n"+
		"\tgo test ./sim -run TestSeeds -seed %[1]s -count 100 -failfast", output[last[2]:last[3]], bytes.TrimSpace(output[last[1]:]))
}
