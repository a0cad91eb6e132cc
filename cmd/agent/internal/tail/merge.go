package tail

import (
	"context"
	"slices"
	"sync"
	"time"

	"caravan/internal/bell"
)

// readAhead is how many lines of each input wait for their turn.
const readAhead = 256

// Input is one of the streams to merge.
type Input struct {
	// Read emits the lines in their order. It returns at the stream's end, or when the context ends.
	Read  func(ctx context.Context, emit func(Line))
	Print func(Line)
}

// Merge prints the lines of all inputs in order of time, until the channel is closed and they have all ended. Inputs
// that are to be in order from their first lines on must come in one batch.
//
// A line can be printed once each input has a later one, or has ended. One that is followed may do neither for days,
// so it is waited for only until it has been silent for the patience. With a patience of zero there is no such limit.
func Merge(ctx context.Context, batches <-chan []Input, patience time.Duration) {
	m := merger{changed: bell.New(), patience: patience}
	defer m.readers.Wait()
	for ctx.Err() == nil {
		m.fill()
		next, retry := m.next()
		var impatient <-chan time.Time
		switch {
		case next != nil:
			next.Print(*next.head)
			next.head = nil
			if len(batches) == 0 {
				continue
			}
		case len(m.queues) == 0 && batches == nil:
			return
		case retry > 0:
			impatient = time.After(retry)
		}
		select {
		case batch, open := <-batches:
			if !open {
				batches = nil
			}
			for _, input := range batch {
				m.start(ctx, input)
			}
		case <-m.changed:
		case <-impatient:
		case <-ctx.Done():
		}
	}
}

type merger struct {
	patience time.Duration
	queues   []*queue
	readers  sync.WaitGroup
	changed  bell.Bell // rung when an input has a line, or has ended
}

// queue has the lines of one input that are not printed yet.
type queue struct {
	Input

	head  *Line
	lines chan arrival
	// heard is when it began, or its last line came, or its reader was last held up because lines was full.
	heard time.Time
}

type arrival struct {
	Line

	at time.Time
}

func (m *merger) start(ctx context.Context, input Input) {
	q := &queue{Input: input, lines: make(chan arrival, readAhead), heard: time.Now()}
	m.queues = append(m.queues, q)
	m.readers.Go(func() {
		input.Read(ctx, func(line Line) {
			select {
			case q.lines <- arrival{line, time.Now()}:
				m.changed.Ring()
			case <-ctx.Done():
			}
		})
		close(q.lines)
		m.changed.Ring()
	})
}

// fill gives each queue its next line, if that has come, and drops those that have ended.
func (m *merger) fill() {
	m.queues = slices.DeleteFunc(m.queues, func(q *queue) (ended bool) {
		if q.head != nil {
			return false
		}
		select {
		case next, open := <-q.lines:
			q.head = &next.Line
			if len(q.lines) >= readAhead-1 {
				q.heard = time.Now()
			} else if next.at.After(q.heard) {
				q.heard = next.at
			}
			return !open
		default:
			return false
		}
	})
}

// next returns the queue whose line is to be printed now. If there is none, it says when to ask again, unless that
// is only once something has changed.
func (m *merger) next() (earliest *queue, retry time.Duration) {
	now := time.Now()
	for _, q := range m.queues {
		switch left := m.patience - now.Sub(q.heard); {
		case q.head == nil && (m.patience == 0 || left > 0):
			return nil, left
		case q.head != nil && (earliest == nil || q.head.Time.Before(earliest.head.Time)):
			earliest = q
		}
	}
	return earliest, 0
}
