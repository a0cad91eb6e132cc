package model

// Rivals lists the other copies of the same data. Each node has its own of a system job's, so that has none.
func (i *Inventory) Rivals(c *Copy) (rivals []*Copy) {
	for _, other := range i.Copies {
		if other.Data == c.Data && other.ID != c.ID && c.hasRivals() {
			rivals = append(rivals, other)
		}
	}
	return rivals
}

// OlderCopy returns the copy that work starts on if a person sends it to a node without the latest, or nil.
func (i *Inventory) OlderCopy(latest *Copy, node NodeID) (older *Copy) {
	for _, c := range i.Rivals(latest) {
		if c.Node == node && c.Owned() && !c.Incoming() && i.Order(c.ID) == nil && (older == nil || c.Generation > older.Generation) {
			older = c
		}
	}
	return older
}
