package compute

import "errors"

// ErrNoMemory is wrapped when a device refuses to allocate. The device stays usable, and freeing memory may help.
var ErrNoMemory = errors.New("out of memory")

// Card is a device with memory of its own, to which experts must be brought.
type Card interface {
	Device
	Viewer
	// Memory reports how much the card may hold and does.
	Memory() Memory
	// Traffic counts what the host has asked of the card so far.
	Traffic() Traffic
	// AllocHost returns host memory from which Fetch needs no staging. It lasts until Close.
	// The driver may refuse, and always does above MaxHostBytes.
	AllocHost(bytes int) ([]byte, error)
	// RecordParts records a step that the host cuts into parts. Each must run after the one before, with no other
	// program between them, and the host must leave alone the rows that they hand on.
	RecordParts(parts [][]Op) (Programs, error)
	// SlotBytes is the room that an expert takes on the card. Slots may lie end to end from a buffer's start.
	SlotBytes(shape ExpertShape) int
	// Address is the place of a buffer's first byte.
	Address(b Buffer) uint64
	// Fetch queues copies of experts into slots, in order with all other work. It allocates nothing.
	// The experts' bytes must stay as they are.
	Fetch(shape ExpertShape, moves []Move) error
	// FetchAhead starts such copies beside the other work, and returns at once. No queued work may use the
	// slots, nor may any be queued that does until AwaitAhead has returned. moves must last until then too.
	FetchAhead(shape ExpertShape, moves []Move)
	// AwaitAhead returns when all that FetchAhead started has landed.
	AwaitAhead() error
	// AwaitEarlier is AwaitAhead for all but the latest call of FetchAhead, whose copies go on.
	AwaitEarlier() error
}

// Viewer is a device that can work in the host's memory: on a Card, that from AllocHost.
type Viewer interface {
	// View returns memory as a buffer, which needs no freeing. The host may use the memory while no queued work does.
	// A Card reaches it over the link, so each value is best used once.
	View(memory []byte) Buffer
}

// Programs are the parts of a step.
type Programs []Program

// Free releases them all.
func (p Programs) Free() {
	for _, part := range p {
		part.Free()
	}
}

// Traffic is what costs time on a card however little work it holds.
type Traffic struct {
	// Launches are of kernels, and Waits are the host's for the card to finish.
	Launches, Waits int
}

// MaxHostBytes is the largest piece of host memory that every driver can grant.
const MaxHostBytes = 1 << 30

// Move brings an expert to the slot at an address.
type Move struct {
	Expert Expert
	To     uint64
}

// Memory is a card's memory in bytes.
type Memory struct {
	// Total is all that the card has.
	Total int
	// Limit is what this device may hold, after the user's limit, the reserve, other programs and the
	// driver's own share. Past it, allocations fail with ErrNoMemory.
	Limit int
	// Held is what counts against Limit now.
	Held int
	// Driver is what the driver holds for this process besides, as far as it is known.
	Driver int
}
