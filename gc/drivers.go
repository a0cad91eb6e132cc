package gc

import (
	"context"
	"fmt"
	"slices"
	"time"

	"caravan/internal/retry"
)

const (
	// driverRest is the least time between two questions to the drivers, however short the disk is.
	driverRest = time.Second
	// driverTimeout bounds each call to a driver.
	driverTimeout = 2 * time.Minute
	// allDrivers is what a failure to list their garbage is noted under.
	allDrivers = "drivers"
)

// watchDrivers collects the drivers' garbage. It has a goroutine of its own, so that an engine that hangs
// holds up no alloc's folder.
func (c *Collector) watchDrivers(ctx context.Context) {
	next := c.config.Load().Interval
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(next):
		case <-c.sweep:
			if retry.Sleep(ctx, driverRest) != nil {
				return
			}
		}
		next = c.sweepDrivers(ctx)
	}
}

// sweepDrivers removes what is due, and more while the disk is short. It returns when to look again.
func (c *Collector) sweepDrivers(ctx context.Context) time.Duration {
	config := c.config.Load()
	all, err := c.garbage(ctx)
	c.tally.note(allDrivers, err)
	short := *c.short.Load() // collecting that has begun with the folders goes on to the same margin
	for _, g := range all {
		reason := Unused
		if wait := time.Until(g.Due); wait > 0 {
			short = config.Shortage(c.disk(), short)
			if !short.any() {
				return min(wait, config.Interval)
			}
			reason = short.reason()
		}
		if !c.tally.failed(g.key()) {
			_ = c.collectGarbage(ctx, g, reason) // the status shows it
		}
	}
	return config.Interval
}

// garbage returns what the drivers have to collect, the earliest due first.
func (c *Collector) garbage(ctx context.Context) ([]Garbage, error) {
	ctx, cancel := context.WithTimeout(ctx, driverTimeout)
	defer cancel()
	all, err := c.node.Garbage(ctx)
	if err != nil {
		err = fmt.Errorf("list the garbage of drivers: %w", err)
	}
	return slices.SortedStableFunc(slices.Values(all), func(a, b Garbage) int { return a.Due.Compare(b.Due) }), err
}

func (c *Collector) collectGarbage(ctx context.Context, g Garbage, reason Reason) error {
	ctx, cancel := context.WithTimeout(ctx, driverTimeout)
	defer cancel()
	c.tally.begin(reason)
	c.tally.heavy() // an image is thousands of files, though they are not counted here
	err := c.node.Collect(ctx, g)
	if err != nil {
		err = fmt.Errorf("remove %s: %w", g.Description, err)
	} else {
		c.tally.deleted(0, g.Bytes)
	}
	c.tally.end(g.key(), err)
	return err
}

func (g Garbage) key() string { return string(g.Driver) + ":" + g.ID }
