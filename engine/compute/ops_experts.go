package compute

import "arclight/engine/quant"

// Limits on a mixture of experts.
const (
	MaxExperts = 1024
	MaxChosen  = 16
)

// Routing is the experts that each row has chosen, the likeliest first, and their weights.
// Both have a value for each choice; those of Choices are int32.
type Routing struct {
	Choices, Weights Rows
}

// Route chooses each row's largest logits, the earlier one in a tie, and weighs them by a softmax over
// the chosen alone. A row with a NaN gets valid choices whose weights are NaN.
type Route struct {
	Logits Rows
	Routing
	// Report, which only a Card takes, is one row that receives a copy of all of In, then of Choices, then of Weights.
	In, Report Rows
}

// Copy, which only a Card takes, sets To to From.
type Copy struct{ From, To Rows }

// ExpertShape describes the experts of a layer. Gate and Up map Width values to Inner, and Down maps them back.
type ExpertShape struct {
	Gate, Up, Down quant.Type
	Width, Inner   int
}

// Expert is one expert's matrices in host memory, as a file stores them.
type Expert struct {
	Gate, Up, Down []byte
}

// Experts adds weight * Down(silu(Gate x) * Up x) to Out for each choice of each row x of In, rounding
// as Project may. It reads an expert's weights once for all the rows of a window, and its result does
// not vary from run to run.
type Experts struct {
	In Rows
	Routing
	Shape ExpertShape
	// Host is all the layer's experts. The CPU computes from them; a Card uses only their number.
	Host []Expert
	// Places holds a uint64 for each expert, read on each run. An expert whose place is 0 is left out.
	// On a Card the others are addresses that Fetch has filled. On the CPU, nil leaves none out.
	Places Buffer
	Out    Rows
	// Replace, which only the CPU takes, has the sums take the place of what Out holds.
	Replace bool
}
