package model

import "testing"

// The constants are Flash-Next's, and the rows were worked out from transformers' formulas.
func TestNGramRows(t *testing.T) {
	h := ngramHash{multipliers: []uint64{23703573157769, 20109073645365, 8052911324071}, boundary: 248044}
	var offset uint64
	for _, extra := range []uint64{3, 23, 33, 47, 59, 63, 69, 77, 81, 93, 107, 147, 153, 159, 161, 171} {
		h.sizes, h.offsets, offset = append(h.sizes, 20000000+extra), append(h.offsets, offset), offset+20000000+extra
	}
	for _, c := range []struct {
		text []trace
		want [4]int
	}{
		{[]trace{{id: 760}}, [4]int{19535898, 159481876, 169296599, 315261947}},
		{[]trace{{id: 5}, {id: h.boundary}, {id: 760}}, [4]int{19535898, 159481876, 169296599, 315261947}},
		{[]trace{{id: 760}, {id: 6511}, {id: 314}}, [4]int{7226134, 158087381, 179495640, 310036090}},
	} {
		if rows := h.appendRows(nil, c.text); [4]int{rows[0], rows[7], rows[8], rows[15]} != c.want {
			t.Errorf("%v: got %v, want %v", c.text, rows, c.want)
		}
	}
}
