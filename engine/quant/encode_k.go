package quant

import "slices"

// The K types cut a block of 256 weights into groups, each with a grid of
// evenly spaced levels. Encoding fits each group's grid by least squares,
// rounds the grids to the small integers that the block stores, keeping the
// best of the neighbouring roundings, and then gives each weight its nearest level.

// grid is the values step·level − drop, for the levels from low to high.
type grid struct {
	step, drop float32
	low, high  int
}

// level returns the level nearest to value, given the inverse of g.step.
func (g grid) level(value, perStep float32) int {
	// Adding and removing an offset makes truncation round, for negative levels too.
	const offset = 64
	return min(max(int((value+g.drop)*perStep+offset+0.5)-offset, g.low), g.high)
}

func (g grid) squaredError(values []float32) (sum float32) {
	perStep := inverse(g.step)
	for _, value := range values {
		miss := g.step*float32(g.level(value, perStep)) - g.drop - value
		sum += miss * miss
	}
	return sum
}

// refit keeps the levels that g gives the values, and returns the grid that
// suits those best with its squared error, less the values' sum of squares.
// Grids with negative levels have no drop; the others cannot have a negative one.
func (g grid) refit(values []float32) (grid, float32) {
	var levels, squares int
	var total, products float32
	perStep := inverse(g.step)
	for _, value := range values {
		level := g.level(value, perStep)
		levels, squares = levels+level, squares+level*level
		total, products = total+value, products+value*float32(level)
	}
	n := len(values)
	g.step, g.drop = products/float32(max(squares, 1)), 0
	if spread := n*squares - levels*levels; g.low == 0 {
		step := (float32(n)*products - float32(levels)*total) / float32(max(spread, 1))
		if drop := (step*float32(levels) - total) / float32(n); drop > 0 {
			g.step, g.drop = step, drop
		}
	}
	return g, g.drop*total - g.step*products
}

// slacks are the steps by which a group's range overhangs a trial grid.
var slacks = [...]float32{-0.9, -0.6, -0.3, 0.3, 0.6, 0.9, 1.2}

// bestRefit tries grids that put the extreme values a little inside and
// outside the end levels, and lets the best of them settle.
func bestRefit(values []float32, try func(slack float32) grid) grid {
	best, least := try(0).refit(values)
	for _, slack := range slacks {
		if g, cost := try(slack).refit(values); cost < least {
			best, least = g, cost
		}
	}
	for {
		g, cost := best.refit(values)
		if !(cost < least) {
			return best
		}
		best, least = g, cost
	}
}

func encodeQ4K(b []byte, values []float32) { encodeWithMinimum(b, nil, b[16:], values, 15) }

func encodeQ5K(b []byte, values []float32) { encodeWithMinimum(b, b[16:48], b[48:], values, 31) }

func encodeWithMinimum(block, fifthBits, nibbles []byte, values []float32, high int) {
	clear(block)
	var steps, drops [8]float32
	for g := range steps {
		group := values[32*g:][:32]
		bottom, top := min(slices.Min(group), 0), slices.Max(group)
		fitted := bestRefit(group, func(slack float32) grid {
			step := (top - bottom) / (float32(high) + slack)
			return grid{step, -bottom, 0, high}
		})
		steps[g], drops[g] = fitted.step, fitted.drop
	}
	stepUnit, dropUnit := putHalf(block, slices.Max(steps[:])/63), putHalf(block[2:], slices.Max(drops[:])/63)
	for g := range steps {
		group := values[32*g:][:32]
		var (
			best           grid
			least          float32
			scale, minimum int
		)
		for i := range 4 {
			s, m := factor(steps[g], stepUnit, i&1, 0, 63), factor(drops[g], dropUnit, i>>1, 0, 63)
			candidate := grid{stepUnit * float32(s), dropUnit * float32(m), 0, high}
			if cost := candidate.squaredError(group); i == 0 || cost < least {
				best, least, scale, minimum = candidate, cost, s, m
			}
		}
		putScaleAndMin(block[4:16], g, byte(scale), byte(minimum))
		perStep := inverse(best.step)
		for r, value := range group {
			level := byte(best.level(value, perStep))
			nibbles[32*(g/2)+r] |= level & 15 << (4 * (g % 2))
			if fifthBits != nil {
				fifthBits[r] |= level >> 4 << g
			}
		}
	}
}

// factor is value in whole units, rounded down and then raised by up.
func factor(value, unit float32, up, low, high int) int {
	return min(max(int(value*inverse(unit)-float32(low))+low+up, low), high)
}

// putScaleAndMin is the inverse of scaleAndMin, on bytes that start cleared.
func putScaleAndMin(s []byte, g int, scale, minimum byte) {
	if g < 4 {
		s[g] |= scale
		s[g+4] |= minimum
		return
	}
	s[g+4] = scale&15 | minimum<<4
	s[g-4] |= scale >> 4 << 6
	s[g] |= minimum >> 4 << 6
}

func encodeQ6K(b []byte, values []float32) {
	clear(b)
	nibbles, highBits, scales := b[:128], b[128:192], b[192:208]
	var steps [16]float32
	for t := range steps {
		group := values[16*t:][:16]
		far := farthest(group)
		// The step takes the sign that puts the farthest value on the longer, negative side.
		steps[t] = bestRefit(group, func(slack float32) grid { return grid{far / (-31.5 - slack), 0, -32, 31} }).step
	}
	unit := putHalf(b[208:], farthest(steps[:])/-128)
	for t := range steps {
		group := values[16*t:][:16]
		scaled := func(scale int) grid { return grid{unit * float32(scale), 0, -32, 31} }
		scale, above := factor(steps[t], unit, 0, -128, 127), factor(steps[t], unit, 1, -128, 127)
		if scaled(above).squaredError(group) < scaled(scale).squaredError(group) {
			scale = above
		}
		scales[t] = byte(scale)
		best := scaled(scale)
		perStep := inverse(best.step)
		for r, value := range group {
			i, g, level := 16*t+r, t/2, byte(best.level(value, perStep)+32)
			nibbles[64*(g/4)+i%64] |= level & 15 << (4 * (g % 4 / 2))
			highBits[32*(g/4)+i%32] |= level >> 4 << (2 * (g % 4))
		}
	}
}
