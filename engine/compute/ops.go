package compute

// Op is one of the package's operations. Unless one says otherwise, its outputs do not overlap its
// inputs, and a Buffer in it holds float32 values.
type Op interface{ isOp() }

func (Copy) isOp()         {}
func (Normalize) isOp()    {}
func (Project) isOp()      {}
func (GatedProject) isOp() {}
func (Attention) isOp()    {}
func (DeltaNet) isOp()     {}
func (AddToStreams) isOp() {}
func (ReadStreams) isOp()  {}
func (NGramGate) isOp()    {}
func (Route) isOp()        {}
func (Experts) isOp()      {}
func (Likeliest) isOp()    {}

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
	// Streams, if over 1, cuts each row into that many parts. Each has an RMS norm of its own, with its part of the gain.
	Streams int
	Out     Rows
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
	// Gate, if given, has one value for each row, whose sigmoid multiplies the result.
	Gate Rows
	Out  Rows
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
	// Consumes says that nothing else reads In, so the operation before this one may leave it undefined.
	// If this one is Tolerant too, a device may then take its values to be under a million.
	Consumes bool
}

// GatedProject sets Out = silu(Gate x) * (Up x), with x as in Project. The two types may differ.
// When it is a shared expert's, followed by that one's Project and then by Experts, Out may be left undefined.
type GatedProject struct {
	In       Rows
	Norm     Norm
	Gate, Up Matrix
	Out      Rows
}

// Likeliest gives each row of logits a row of two values in Out: the index of its first largest logit,
// and that logit's softmax probability.
type Likeliest struct {
	Logits, Out Rows
}
