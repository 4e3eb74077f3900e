package experts

// Map is a copy of the cache's state, for display.
type Map struct {
	// Layers has a cell for each expert.
	Layers [][]Cell
	// Slots of All the experts are on the card.
	Slots, All int
}

// Cell is one expert's state.
type Cell struct {
	// Heat is its use of late, as a multiple of an even share.
	Heat   float32
	Cached bool
}

// Map copies the state.
func (c *Cache) Map() *Map {
	m, cells := &Map{Slots: c.Slots(), All: c.all}, make([]Cell, c.all)
	for _, l := range c.layers {
		// Heat is the sum of two shares.
		count := len(l.usage)
		even := 2 * float32(l.Chosen) / float32(count)
		for e, u := range l.usage {
			cells[e] = Cell{u.heat() / even, l.places[e] != 0}
		}
		m.Layers, cells = append(m.Layers, cells[:count]), cells[count:]
	}
	return m
}
