package compute

// Op is one of the operations in this file. Unless one says otherwise, its outputs do not overlap its
// inputs, and a Buffer in it holds float32 values.
type Op interface{ isOp() }

func (Normalize) isOp()    {}
func (Project) isOp()      {}
func (GatedProject) isOp() {}
func (Attention) isOp()    {}
func (DeltaNet) isOp()     {}

// Norm rescales a row. With no Bias it is RMS normalisation, x / sqrt(mean(x²) + Epsilon) * Gain.
// With one it is layer normalisation: the mean is removed first, and Bias is added last.
// With no Gain it leaves the row alone.
type Norm struct {
	Gain, Bias Buffer
	Epsilon    float32
}

// Normalize sets Out = Norm(In).
type Normalize struct {
	In   Rows
	Norm Norm
	Out  Rows
}

// Activation is a function applied to each value.
type Activation int

// The activations.
const (
	Identity Activation = iota
	GELUTanh
	GELUErf
)

// Product is Activation(Weights x + Bias). Bias may be nil.
type Product struct {
	Weights    Matrix
	Bias       Buffer
	Activation Activation
	Out        Rows
	// Add adds the result to Out instead of replacing it.
	Add bool
}

// Project computes several products of x = Norm(In), which is prepared once for all of them.
// For quantised weights, a device may round x to 8 bits with a scale per 32 values.
type Project struct {
	In       Rows
	Norm     Norm
	Products []Product
	// Tolerant lets a device round x and 16-bit weights about as coarsely as float16 does. Vision towers
	// bear that; in a text model it can move a log-probability by 0.03.
	Tolerant bool
}

// GatedProject sets Out = silu(Gate x) * (Up x), with x as in Project. The two types may differ.
type GatedProject struct {
	In       Rows
	Norm     Norm
	Gate, Up Matrix
	Out      Rows
}

// Cache holds one attention layer's keys and values as float16, each laid out [KV head][Cells][head size].
type Cache struct {
	Keys, Values Buffer
	Cells        int
}

// Attention normalises and rotates the queries and keys, stores keys and values in the cache, and sets
// Out to softmax(q·k / sqrt(HeadSize)) v for each head. It may overwrite Q and K.
type Attention struct {
	Q, K, V Rows
	// Query head h reads KV head h / (Heads/KVHeads).
	Heads, KVHeads, HeadSize int
	// Gated says that each head of Q is followed by HeadSize gates, whose sigmoid multiplies its output.
	Gated bool
	// QNorm and KNorm are RMS norms of one head.
	QNorm, KNorm Norm
	// Turns has a row for each row of Q: p cosines, then p sines. In each head, pair j < p goes from (a, b)
	// to (a cos - b sin, a sin + b cos). It is values (j, j+p), or with AdjacentPairs (2j, 2j+1).
	// A Width of 0 turns nothing.
	Turns         Rows
	AdjacentPairs bool
	Cache         Cache
	// Start holds an int32, read on each run: row i takes cell Start+i and sees the cells up to its own.
	// If it is nil, row i takes cell i and every row sees all the rows.
	Start Buffer
	Out   Rows
}

// DeltaNet runs a gated delta-rule layer over the rows in order, advancing History and State. For each row:
//
//	[q|k|v] = silu(Σ_j Conv[channel][j] * QKV[row-(Taps-1)+j][channel])
//	k /= sqrt(Σk² + 1e-6), q likewise, q /= sqrt(HeadSize)      per key head
//	β = σ(Beta), λ = exp(Decay * softplus(Alpha + TimeBias))    per value head h, with key head h mod KeyHeads
//	S *= λ;  S += k (β (v - Sᵀk))ᵀ;  Out = Norm(Sᵀq) * silu(Gate)
//
// It may overwrite QKV, Beta and Alpha.
type DeltaNet struct {
	QKV, Gate, Beta, Alpha               Rows
	KeyHeads, ValueHeads, HeadSize, Taps int
	Conv, Decay, TimeBias                Buffer
	// Norm is an RMS norm of one head.
	Norm Norm
	// History is the last Taps-1 rows of QKV, and State is HeadSize² values for each value head.
	// Their order is the device's own; zeros mean the start of a text.
	History, State Buffer
	Out            Rows
}
