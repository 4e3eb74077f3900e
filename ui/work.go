package ui

import (
	"sync"
	"time"
)

// queue runs jobs one after another, off Fyne's goroutine. Only that goroutine adds to it.
type queue struct{ last chan struct{} }

func (q *queue) add(job func()) {
	previous, done := q.last, make(chan struct{})
	q.last = done
	go func() {
		defer close(done)
		if previous != nil {
			<-previous
		}
		job()
	}()
}

func (q *queue) wait() {
	if q.last != nil {
		<-q.last
	}
}

const (
	frameTime = time.Second / 20
	// restFactor keeps slow drawing to a small share of the processor, which the model needs.
	restFactor = 8
)

// pacer turns any number of updates into at most one a frame: the latest.
type pacer struct {
	post func(func())

	mu      sync.Mutex
	pending func()
	next    time.Time
}

func newPacer(post func(func())) *pacer { return &pacer{post: post} }

// update never waits for the screen.
func (p *pacer) update(draw func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.pending == nil {
		time.AfterFunc(time.Until(p.next), func() { p.post(p.flush) })
	}
	p.pending = draw
}

func (p *pacer) flush() {
	start := time.Now()
	p.mu.Lock()
	draw := p.pending
	p.pending, p.next = nil, start.Add(frameTime)
	p.mu.Unlock()
	draw()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.next = start.Add(max(frameTime, restFactor*time.Since(start)))
}
