package tokenizer

// merge is what two neighbouring tokens become. The lowest rank goes first.
type merge struct{ rank, id int32 }

// mergeTable is keyed by pairOf.
type mergeTable map[uint64]merge

func pairOf(high, low int32) uint64 { return uint64(uint32(high))<<32 | uint64(uint32(low)) }

// merger runs byte-pair encoding on one word at a time, in n log n steps, and reuses its buffers.
type merger struct {
	symbols []symbol
	// queue is a min-heap of pairOf(rank, position), so that the leftmost of equal pairs comes first.
	// container/heap would allocate for each entry.
	queue []uint64
}

// symbol is a link in the word. Its merge is that with the next symbol, of rank none if there is none.
type symbol struct {
	id, previous, next int32
	merge              merge
}

const none = -1

// add extends the word by one of its starting tokens.
func (m *merger) add(id int32) {
	position := int32(len(m.symbols))
	m.symbols = append(m.symbols, symbol{id: id, previous: position - 1, next: position + 1})
}

// finish merges the word, appends its tokens to ids and starts a new word.
func (m *merger) finish(ids []int32, merges mergeTable) []int32 {
	end := int32(len(m.symbols))
	for position := range end {
		m.consider(position, merges)
	}
	for len(m.queue) > 0 {
		entry := m.pop()
		rank, position := int32(entry>>32), int32(entry)
		left := &m.symbols[position]
		if left.merge.rank != rank {
			continue // one of the two has merged otherwise since
		}
		right := &m.symbols[left.next]
		left.id, left.next, right.merge.rank = left.merge.id, right.next, none
		if left.next < end {
			m.symbols[left.next].previous = position
		}
		m.consider(position, merges)
		if left.previous != none {
			m.consider(left.previous, merges)
		}
	}
	for position := int32(0); position < end; position = m.symbols[position].next {
		ids = append(ids, m.symbols[position].id)
	}
	m.symbols = m.symbols[:0]
	return ids
}

// consider queues the merge of a symbol with the next, if there is one.
func (m *merger) consider(position int32, merges mergeTable) {
	s := &m.symbols[position]
	s.merge.rank = none
	if int(s.next) < len(m.symbols) {
		if found, ok := merges[pairOf(s.id, m.symbols[s.next].id)]; ok {
			s.merge = found
			m.push(pairOf(found.rank, position))
		}
	}
}

func (m *merger) push(entry uint64) {
	i := len(m.queue)
	m.queue = append(m.queue, entry)
	for ; i > 0 && m.queue[(i-1)/2] > entry; i = (i - 1) / 2 {
		m.queue[i] = m.queue[(i-1)/2]
	}
	m.queue[i] = entry
}

func (m *merger) pop() uint64 {
	heap, size := m.queue, len(m.queue)-1
	least, moved := heap[0], heap[size]
	i := 0
	for child := 1; child < size; child = 2*i + 1 {
		if child+1 < size && heap[child+1] < heap[child] {
			child++
		}
		if moved <= heap[child] {
			break
		}
		heap[i], i = heap[child], child
	}
	heap[i], m.queue = moved, heap[:size]
	return least
}
