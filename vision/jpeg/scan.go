package jpeg

import (
	"cmp"
	"errors"
	"fmt"
	"image"
	"io"
	mathbits "math/bits"
	"slices"

	"arclight/vision/pixel"
)

// scan is one pass over the picture. In a progressive file it brings some bits of some coefficients.
type scan struct {
	*bits
	channels    []*channel
	first, last int
	// lowBit is the last bit that it brings. If it refines, that is the only one.
	lowBit  uint8
	refines bool
	// skipped counts the blocks to come that gain no new coefficient.
	skipped int
}

func (d *decoder) readScan(header []byte) error {
	if d.scans++; d.scans > maxScans {
		return UnsupportedError(fmt.Sprintf("more than %d passes", maxScans))
	}
	s, err := d.newScan(header)
	if err != nil {
		return err
	}
	units := d.units
	if len(s.channels) == 1 {
		units = d.cover(image.Pt(s.channels[0].Across, s.channels[0].Down))
	}
	d.rest = s.load(d.rest)
	interval := cmp.Or(d.interval, units.X*units.Y)
	for i := 0; i < units.X*units.Y; i++ {
		if i > 0 && i%interval == 0 {
			if marker, _ := d.nextMarker(); int(marker) != markerRestart+(i/interval-1)%8 {
				return errors.New("a part of its pixels is missing")
			}
			d.rest, s.skipped = s.load(d.rest), 0
			for _, c := range s.channels {
				c.lastDC = 0
			}
		}
		unit := image.Pt(i%units.X, i/units.X)
		if err := s.readUnit(unit); err != nil {
			return err
		}
		if s.skipped > 0 {
			i += s.skipIdle(unit, min(units.X-unit.X, interval-i%interval)-1)
		}
	}
	return nil
}

// skipIdle passes over up to so many of the blocks after one, while the scan has no bits for them, and counts them.
// A file can claim thousands of such blocks with each byte.
func (s *scan) skipIdle(after image.Point, most int) (count int) {
	c, band := s.channels[0], s.band(s.first)
	if !s.refines {
		band = 0
	}
	for _, present := range c.present[after.Y*c.Stride/8+after.X+1:][:min(most, s.skipped)] {
		if present&band != 0 {
			break
		}
		count++
	}
	s.skipped -= count
	return count
}

// band has a bit for each of the scan's coefficients from k on.
func (s *scan) band(k int) uint64 { return ^uint64(0) << k & (^uint64(0) >> (63 - s.last)) }

func (d *decoder) newScan(header []byte) (*scan, error) {
	if len(header) < 6 || len(header) != 4+2*int(header[0]) {
		return nil, errHeader
	}
	entries, band := header[1:len(header)-3], header[len(header)-3:]
	s := &scan{bits: &d.bits, last: 63}
	if d.progressive {
		s.first, s.last, s.lowBit, s.refines = int(band[0]), int(band[1]), band[2]&15, band[2]>>4 != 0
		if s.first > s.last || s.last > 63 || s.lowBit > 13 || s.first == 0 && s.last > 0 || s.first > 0 && len(entries) > 2 {
			return nil, errHeader
		}
	}
	for entry := range slices.Chunk(entries, 2) {
		// Some programs give all the channels one id.
		at := slices.IndexFunc(d.channels, func(c *channel) bool { return c.id == entry[0] && !slices.Contains(s.channels, c) })
		if at < 0 || entry[1]&^0x33 != 0 {
			return nil, errHeader
		}
		c, dc, ac := d.channels[at], entry[1]>>4, entry[1]&3
		c.dc, c.ac = cmp.Or(d.tables[0][dc], standardTables()[0][dc]), cmp.Or(d.tables[1][ac], standardTables()[1][ac])
		c.lastDC, c.steps = 0, cmp.Or(c.steps, d.steps[c.stepsTable])
		if c.steps == nil || c.dc == nil && s.first == 0 && !s.refines || c.ac == nil && s.last > 0 {
			return nil, errHeader
		}
		if c.Samples == nil {
			c.Samples = make([]uint8, c.Stride*8*d.units.Y*c.blocks.Y)
			if d.progressive {
				c.coefficients, c.present = make([][64]int16, len(c.Samples)/64), make([]uint64, len(c.Samples)/64)
			}
		}
		s.channels = append(s.channels, c)
	}
	return s, nil
}

func (s *scan) readUnit(unit image.Point) error {
	for _, c := range s.channels {
		blocks := c.blocks
		if len(s.channels) == 1 {
			blocks = image.Pt(1, 1)
		}
		for y := range blocks.Y {
			for x := range blocks.X {
				s.readBlock(c, image.Pt(unit.X*blocks.X+x, unit.Y*blocks.Y+y))
				if s.at > s.end {
					return io.ErrUnexpectedEOF
				}
			}
		}
	}
	if s.damaged {
		return errors.New("its pixels make no sense")
	}
	return nil
}

func (s *scan) readBlock(c *channel, place image.Point) {
	if c.coefficients == nil {
		block := [64]int16{s.nextDC(c)}
		s.wholeBlock(c.ac, &block)
		c.draw(place, &block)
		return
	}
	at := place.Y*c.Stride/8 + place.X
	switch block := &c.coefficients[at]; {
	case s.first == 0 && s.refines:
		block[0] |= int16(s.take(1) << s.lowBit)
	case s.first == 0:
		block[0] = s.nextDC(c) << s.lowBit
	case s.refines:
		s.refineBand(c.ac, block, &c.present[at])
	case s.skipped > 0:
		s.skipped--
	default:
		s.startBand(c.ac, block, &c.present[at])
	}
}

func (c *channel) draw(place image.Point, block *[64]int16) {
	pixel.InverseDCT(c.Samples[8*(place.Y*c.Stride+place.X):], c.Stride, block, c.steps)
}

func (s *scan) nextDC(c *channel) int16 {
	_, change := s.next(c.dc)
	c.lastDC += change
	return c.lastDC
}

// skips reads how many blocks end here, this one included, if the code is of that kind.
func (s *scan) skips(run int, value int16) bool {
	if value != 0 || run == 15 {
		return false
	}
	s.skipped = 1<<run + s.take(uint8(run))
	return true
}

func (s *scan) startBand(h *huffman, block *[64]int16, present *uint64) {
	for k := s.first; k <= s.last; k++ {
		run, value := s.next(h)
		if s.skips(run, value) {
			s.skipped--
			return
		}
		if k += run; value != 0 {
			s.set(block, present, min(k, 63), value)
		}
	}
}

func (s *scan) set(block *[64]int16, present *uint64, k int, value int16) {
	block[zigzag[k]] = value << s.lowBit
	*present |= 1 << k
}

func (s *scan) refineBand(h *huffman, block *[64]int16, present *uint64) {
	k := s.first
	for ; k <= s.last && s.skipped == 0; k++ {
		run, value := s.next(h)
		if s.skips(run, value) {
			break
		}
		// The run counts only coefficients that are zero, and the value goes to the next such one.
		zeros := s.band(k) &^ *present
		for range run {
			zeros &= zeros - 1
		}
		next := mathbits.TrailingZeros64(zeros)
		s.refine(block, *present&s.band(k)&^s.band(next))
		if k = next; k <= s.last && value != 0 {
			s.set(block, present, k, value)
		}
	}
	if s.skipped > 0 {
		s.refine(block, *present&s.band(k))
		s.skipped--
	}
}

// refine gives each of these coefficients its next bit.
func (s *scan) refine(block *[64]int16, which uint64) {
	for ; which != 0; which &= which - 1 {
		coefficient := &block[zigzag[mathbits.TrailingZeros64(which)&63]&63]
		*coefficient += (*coefficient>>15 | 1) * int16(s.take(1)) << (s.lowBit & 15)
	}
}
