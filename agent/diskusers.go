package agent

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/docker/go-units"

	"caravan/health"
	"caravan/internal/retry"
	"caravan/model"
	"caravan/store"
)

const (
	// measureEvery is the pause between two walks of the node's data while its disk is filling.
	measureEvery = time.Minute
	// diskUsersShown bounds the sentence, which is sent to every peer.
	diskUsersShown = 3
)

// nameDiskUsers has a filling disk say whose data fills it. Collecting garbage frees none of that, so a person has to.
func (a *Agent) nameDiskUsers(ctx context.Context) error {
	isFilling := func(v *store.View) bool {
		return slices.ContainsFunc(v.Node(a.ID()).Health.Conditions, func(c model.Condition) bool {
			return c.Code == health.DiskHigh || c.Code == health.DiskFull
		})
	}
	for {
		if !store.Get(a.store, isFilling) {
			a.monitor.Report(func(f *health.Facts) { f.DiskUsers = "" })
			if err := a.store.Until(ctx, isFilling, store.KindHealth.Topic()); err != nil {
				return ctx.Err()
			}
		}
		began, largest := time.Now(), a.data.Largest(ctx)
		var users []string
		for _, c := range largest[:min(len(largest), diskUsersShown)] {
			name := c.String()
			if c.Storage.Kind != model.StickyDisk && len(c.Users) > 0 {
				name += " of " + c.Users[0].String()
			}
			users = append(users, name+" takes "+units.CustomSize("%.3g %s", float64(c.Size), 1024, []string{"B", "KiB", "MiB", "GiB", "TiB"}))
		}
		a.monitor.Report(func(f *health.Facts) { f.DiskUsers = strings.Join(users, ", ") })
		// Millions of files take long to walk, and that must not keep the disk busy.
		if err := retry.Sleep(ctx, max(measureEvery, 100*time.Since(began))); err != nil {
			return ctx.Err()
		}
	}
}
