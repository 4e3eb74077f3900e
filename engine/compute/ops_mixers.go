package compute

// Cache holds one attention layer's keys and values, each laid out [KV head][Cells][head size].
type Cache struct {
	// Keys and Values are float16, or int8 if there are scales.
	Keys, Values Buffer
	// KeyScales and ValueScales are float16, one for each ScaleGroup values of a head and one for any rest,
	// in the same order. A scale is the group's largest magnitude over 127.
	KeyScales, ValueScales Buffer
	Cells                  int
	// WideKeys makes the keys float32 in a cache without scales. Only the CPU offers it, and without an Indexer.
	WideKeys bool
}

// ScaleGroup is the number of int8 values that share a scale in a Cache.
const ScaleGroup = 32

// RecentCells is the length of the rings in which operations keep the latest cells' rows, cell c at
// c mod RecentCells. A ring outlasts two rejected windows, so going back within them needs no repair.
const RecentCells = 32

// Indexer limits each query to the blocks of cells that score best. A query that sees n cells keeps the
// Budget best of its n/Block whole blocks, the earlier one in a tie, and the n mod Block cells after them:
//
//	key of a block = turn(KNorm(mean of its cells' K))
//	score = Σ over the heads of max(0, turn(QNorm(q)) · key)
//
// Heads are turned as Attention turns them. It may overwrite Q.
type Indexer struct {
	// Q has Heads heads in a row, and K one.
	Q, K            Rows
	Heads, HeadSize int
	QNorm, KNorm    Norm
	// Block is at most MaxWindow cells.
	Block, Budget int
	// BlockTurns has, for each row that ends a block, the turns of the block's first cell.
	BlockTurns Rows
	// Recent is a ring of K. Keys holds the blocks' keys as float16, Cache.Cells/Block of them.
	Recent, Keys Buffer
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
	// Indexer, if not nil, makes the attention sparse. It needs Start.
	Indexer *Indexer
	Out     Rows
}

// DeltaNet runs a gated delta-rule layer over the rows in order, advancing History and State. For each row:
//
//	[q|k|v] = silu(Σ_j Conv[channel][j] * QKV[row-(Taps-1)+j][channel])
//	k /= sqrt(Σk² + 1e-6), q likewise, q /= sqrt(HeadSize)      per key head
//	β = σ(Beta), λ = exp(Decay * softplus(Alpha + TimeBias))    per value head h, with key head h mod KeyHeads
//	S *= λ;  S += k (β (v - Sᵀk))ᵀ;  Out = Norm(Sᵀq) * silu(Gate)
//
// It may overwrite QKV, Beta and Alpha. With no Out it only advances, and needs no Gate.
type DeltaNet struct {
	QKV, Gate, Beta, Alpha               Rows
	KeyHeads, ValueHeads, HeadSize, Taps int
	Conv, Decay, TimeBias                Buffer
	// Norm is an RMS norm of one head.
	Norm Norm
	// History is the last Taps-1 rows of QKV, and State is HeadSize² values for each value head.
	// Their order is the device's own; zeros mean the start of a text.
	History, State Buffer
	// SigmoidGate puts σ(Gate) in the place of silu(Gate).
	SigmoidGate bool
	// Trial, for at most MaxWindow rows, changes nothing but Out. The rows that are accepted are then run again.
	Trial bool
	Out   Rows
}
