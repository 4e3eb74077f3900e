package kit

import (
	"slices"
	"testing"
)

func TestUpdatesAreBatched(t *testing.T) {
	posted := make(chan func(), 1000)
	frames, drawn := NewPacer(func(f func()) { posted <- f }), []int(nil)
	for i := range 1000 {
		frames.Update(func() { drawn = append(drawn, i) })
	}
	(<-posted)()
	if len(drawn) != 1 || drawn[0] != 999 || len(posted) > 0 {
		t.Errorf("drew %v, with %d more posted", drawn, len(posted))
	}
}

func TestJobsRunInOrder(t *testing.T) {
	var q Queue
	var ran []int
	for i := range 100 {
		q.Add(func() { ran = append(ran, i) })
	}
	if q.Wait(); len(ran) != 100 || !slices.IsSorted(ran) {
		t.Errorf("ran %v", ran)
	}
}
