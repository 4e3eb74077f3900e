package model

// addRecurrent gives every state a buffer of so many values that it cannot rewind, and returns its number.
func (m *Model) addRecurrent(values int) int {
	m.recurrentSizes = append(m.recurrentSizes, 4*values)
	return len(m.recurrentSizes) - 1
}

// SnapshotBytes is the size of what a state cannot rewind. If it is 0, a state can go back to any cell.
func (m *Model) SnapshotBytes() (bytes int) {
	for _, size := range m.recurrentSizes {
		bytes += size
	}
	return bytes
}

// Save copies what the state cannot rewind into host memory of SnapshotBytes.
func (s *State) Save(snapshot []byte) error {
	for i, size := range s.model.recurrentSizes {
		if err := s.recurrent[i].Read(0, snapshot[:size]); err != nil {
			return err
		}
		snapshot = snapshot[size:]
	}
	return nil
}

// Rewind goes back to that many cells, with the snapshot that was saved there. The start of the text needs none.
func (s *State) Rewind(cells int, snapshot []byte) (err error) {
	s.text, s.undrafted = s.text[:cells], s.undrafted[:0]
	for i, size := range s.model.recurrentSizes {
		if cells == 0 {
			err = s.recurrent[i].Clear()
		} else {
			err, snapshot = s.recurrent[i].Write(0, snapshot[:size]), snapshot[size:]
		}
		if err != nil {
			break
		}
	}
	return err
}
