package tail

import (
	"context"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"caravan/internal/bubble"
)

func oneBatch(inputs ...Input) <-chan []Input {
	batches := make(chan []Input, 1)
	batches <- inputs
	close(batches)
	return batches
}

func TestMergePrintsEveryLineInOrderOfTime(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var got, want []int64
		var inputs []Input
		for _, times := range rapid.SliceOfN(rapid.SliceOf(rapid.Int64Range(0, 50)), 0, 5).Draw(t, "streams") {
			times = slices.Sorted(slices.Values(slices.Repeat(times, 30)))
			want = append(want, times...)
			inputs = append(inputs, Input{
				Read: func(_ context.Context, emit func(Line)) {
					for _, second := range times {
						emit(Line{Time: time.Unix(second, 0)})
					}
				},
				Print: func(line Line) { got = append(got, line.Time.Unix()) },
			})
		}
		Merge(t.Context(), oneBatch(inputs...), 0)
		if slices.Sort(want); !slices.Equal(got, want) {
			t.Fatalf("got %v, want %v", got, want)
		}
	})
}

func TestMergeWaitsForASlowStreamButNotForASilentOne(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
		defer cancel()
		var got []int64
		after := func(delay time.Duration, second int64) Input {
			return Input{
				Read: func(ctx context.Context, emit func(Line)) {
					time.Sleep(delay)
					emit(Line{Time: time.Unix(second, 0)})
					<-ctx.Done()
				},
				Print: func(line Line) { got = append(got, line.Time.Unix()) },
			}
		}
		Merge(ctx, oneBatch(after(0, 2), after(time.Second/2, 1), after(time.Hour, 3)), time.Second)
		if !slices.Equal(got, []int64{1, 2}) {
			t.Errorf("got %v", got)
		}
	})
}

func TestMoments(t *testing.T) {
	now := time.Date(2026, 5, 17, 9, 30, 0, 0, time.FixedZone("east", 7200))
	for text, want := range map[string]string{
		"90m": "17 08:00:00", "2d": "15 09:30:00", "03:00": "17 03:00:00", "23:15:07": "16 23:15:07", "2026-05-01": "01 00:00:00",
		"2026-05-01 04:05": "01 04:05:00", "2026-05-01T04:05:06Z": "01 06:05:06", "-5m": "", "7": "", "yesterday": "", "": "",
	} {
		moment, err := parseMoment(text, now)
		if got := moment.In(now.Location()).Format("02 15:04:05"); (err != nil) != (want == "") || err == nil && got != want {
			t.Errorf("%q: got %s and %v, want %q", text, got, err, want)
		}
	}
}
