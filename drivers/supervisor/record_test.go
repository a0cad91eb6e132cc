package supervisor

import (
	"os"
	"testing"
	"time"

	"caravan/drivers/drivertest"
	"caravan/drivers/process"
	"caravan/model"
)

func TestRecordGrowsWithinItsRoom(t *testing.T) {
	path := t.TempDir() + "/record"
	size := func(r Record) int64 {
		drivertest.Equal(t, "error", r.Write(path), nil)
		info, err := os.Stat(path)
		drivertest.Equal(t, "error", err, nil)
		return info.Size()
	}
	longest := process.Identity{PID: 1 << 22, Start: 1 << 63}
	drivertest.Equal(t, "size", size(Record{}), size(Record{
		Main: longest, Parent: longest, Exit: &model.Exit{Code: 255, Signal: 64}, Ended: time.Now(), Settled: true,
	}))
}
