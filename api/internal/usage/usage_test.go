package usage

import (
	"context"
	"errors"
	"testing"
	"time"

	"caravan/api/internal/memo"
	"caravan/drivers"
	"caravan/internal/bubble"
	"caravan/model"
)

func TestRatesComeFromTheLastReadingWhileItIsRecent(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		began := time.Now()
		sources := map[model.AllocID]Source{
			"busy": func(context.Context) (map[string]drivers.Stats, error) {
				age := time.Since(began)
				return map[string]drivers.Stats{"t": {Time: time.Now(), UserCPU: age / 2, SystemCPU: age / 4}}, nil
			},
		}
		var meter Meter
		measure := func(wait time.Duration) {
			t.Helper()
			asked := time.Now()
			got := meter.Measure(t.Context(), sources, 2000)
			if task := got["busy"][0]; len(got) != 1 || task.User != 50 || task.System != 25 || task.MHz != 1500 || time.Since(asked) != wait {
				t.Errorf("after %s: %+v", time.Since(asked), got)
			}
		}
		measure(firstSpan)
		measure(0) // a second reader, at the same moment
		time.Sleep(time.Second)
		measure(0)
		measure(0)
		time.Sleep(memo.Lifetime)
		sources["ended"] = func(context.Context) (map[string]drivers.Stats, error) { return nil, errors.New("it has ended") }
		measure(firstSpan)
	})
}
