package scale

import (
	"flag"
	"os"
	"testing"

	"caravan/e2e/harness"
)

var size = flag.Float64("size", 1, "multiplies the size of each workload")

func TestMain(m *testing.M) {
	flag.Parse()
	if flag.Lookup("test.bench").Value.String() == "" {
		os.Exit(m.Run()) // nothing will need the binary
	}
	os.Exit(harness.Main(m))
}

func sized(count int) int { return max(1, int(float64(count)**size)) }
