// Package bell tells a goroutine that there is something to look at, without waiting for it.
package bell

// Bell is received from by the one goroutine that answers it. Rings that it has not got round to count as one.
type Bell chan struct{}

// New returns a bell that has not been rung.
func New() Bell { return make(Bell, 1) }

// Ring never blocks.
func (b Bell) Ring() {
	select {
	case b <- struct{}{}:
	default:
	}
}
