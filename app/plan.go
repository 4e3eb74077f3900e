package app

import (
	"cmp"
	"fmt"
	"math"
	"strings"

	"github.com/dustin/go-humanize"

	"arclight/engine"
	"arclight/engine/compute"
	"arclight/engine/experts"
	"arclight/vision"
)

// Plan is how the memory of a card, or of the PC, will be used. Sizes are in bytes.
type Plan struct {
	// Limit is all that there is to use.
	Limit int
	// These are held all the time. On the CPU, weights stay in their files and count as nothing.
	Weights, Draft, Vision, State, Spare int
	// LendsTower says that the tower is loaded for each turn with a new picture, as its memory is wanted for experts.
	// It is then part of Work.
	LendsTower bool
	// KV is for a whole context. It grows as the chat does, into the cache's memory unless that is fixed.
	KV int
	// Work is held only while a prompt or a picture is read, and is borrowed from the cache.
	Work int
	// Cache is the size of the expert cache in an empty chat. It holds Slots of the Experts.
	Cache, Slots, Experts int
	// Context is the most tokens in a chat, and StepRows the most that are read at once.
	Context, StepRows int
}

func (p Plan) fixed() int { return p.Weights + p.Draft + p.Vision + p.State + p.Spare }

// needs is what a model's files would take, whatever the settings.
type needs struct {
	engine.Needs
	vision vision.Needs
}

// memory is where a plan has to fit.
type memory struct {
	name  string
	limit int
	// slotBytes is nil unless it is a card's.
	slotBytes func(compute.ExpertShape) int
}

const (
	// leastContext is the shortest that is chosen unasked.
	leastContext  = 4096
	leastStepRows = 128
	// Each step of a prompt reads nearly all the experts, so a mixture takes long ones.
	cardMixtureRows, cpuMixtureRows = 8192, 2048
)

// plan divides the memory, or says why it is too little and what would fit.
func (n needs) plan(s Settings, m memory) (Plan, error) {
	p, shortage := n.divide(s, m)
	if shortage <= 0 {
		return p, nil
	}
	return p, n.shortage(s, m, p, shortage)
}

// Shortage is the error of a plan that does not fit. Its text names the command line's flags.
type Shortage struct {
	// Bytes are lacking.
	Bytes int
	// Remedies are changes of which each would do, in words that name no flag.
	Remedies []string
	text     string
}

func (s *Shortage) Error() string { return s.text }

func (n needs) shortage(s Settings, m memory, p Plan, shortage int) *Shortage {
	size := func(bytes int) string { return humanize.IBytes(uint64(max(0, bytes))) }
	parts := []string{size(p.KV) + fmt.Sprintf(" of KV for %d tokens", p.Context)}
	if m.slotBytes != nil {
		parts = append(parts, size(p.Weights+p.Draft+p.Vision)+" of weights")
	}
	if s.ExpertCache.Fixed && p.Cache > 0 {
		parts = append(parts, size(p.Cache)+fmt.Sprintf(" for %d cached experts", p.Slots))
	}
	flags, words := n.remedies(s, m, p, shortage)
	remedy := "choose a smaller model"
	if len(flags) > 0 {
		remedy = "it would fit with " + strings.Join(flags, " or ")
	}
	return &Shortage{shortage, words, fmt.Sprintf("the model needs %s, with %s, but %s has %s for it; %s",
		size(m.limit+shortage), strings.Join(parts, " and "), m.name, size(m.limit), remedy)}
}

// divide also returns how many more bytes the plan would need, which is 0 or less if it fits.
func (n needs) divide(s Settings, m memory) (p Plan, shortage int) {
	p = Plan{Limit: m.limit, State: n.State, StepRows: engine.DefaultStepRows}
	if m.slotBytes != nil {
		p.Weights, p.Draft, p.Vision, p.Spare = n.Weights, n.Draft, n.vision.Weights, experts.Headroom
	}
	free, pictureWork := m.limit-p.fixed(), n.vision.Work

	if len(n.Experts) > 0 {
		if p.StepRows = cpuMixtureRows; m.slotBytes != nil {
			p.StepRows = cardMixtureRows
			wanted, _, _ := n.cache(s.ExpertCache, m, math.MaxInt)
			if p.Vision > 0 && wanted+cmp.Or(s.MaxContext, leastContext)*n.cell(s) > free {
				free, pictureWork, p.Vision, p.LendsTower = free+p.Vision, pictureWork+p.Vision, 0, true
			}
			p.Cache, p.Slots, p.Experts = n.cache(s.ExpertCache, m, free)
		}
	}
	for p.StepRows > leastStepRows && p.StepRows*n.Row > free/3 {
		p.StepRows /= 2
	}
	p.Work = max(p.StepRows*n.Row, pictureWork)
	// With a full context, prompts may have to take shorter steps.
	kept := max(leastStepRows*n.Row, pictureWork)
	if s.ExpertCache.Fixed {
		kept = max(kept, p.Cache)
	}

	cell := n.cell(s)
	if m.slotBytes == nil && !s.Int8KV {
		cell += n.WideKeys
	}
	p.Context = cmp.Or(s.MaxContext, min(n.Context, max(leastContext, (free-kept)/cell/1024*1024)))
	p.KV = p.Context * cell
	return p, p.KV + kept - free
}

// cell is the KV cache's bytes for each token, and never 0.
func (n needs) cell(s Settings) int {
	if s.Int8KV {
		return max(1, n.Int8Cell)
	}
	return max(1, n.Cell)
}

func (n needs) cache(size CacheSize, m memory, free int) (bytes, slots, all int) {
	whole := 0
	for _, l := range n.Experts {
		whole, all = whole+len(l.Host)*m.slotBytes(l.Shape), all+len(l.Host)
	}
	switch {
	case !size.Fixed:
		slots = min(max(0, free), whole) * all / whole
	case size.Bytes > 0:
		slots = min(size.Bytes, whole) * all / whole
	default:
		slots = min(size.Slots, all)
	}
	return slots * whole / all, slots, all
}

// remedies names the changes of one setting that make the model fit, as flags and in words.
func (n needs) remedies(s Settings, m memory, p Plan, shortage int) (flags, words []string) {
	try := func(n needs, change func(*Settings), flag, word string) {
		changed := s
		change(&changed)
		if _, shortage := n.divide(changed, m); shortage <= 0 {
			flags, words = append(flags, flag), append(words, word)
		}
	}
	if s.ExpertCache.Fixed && p.Cache > shortage {
		slots := (p.Cache - shortage) * p.Slots / p.Cache
		try(n, func(s *Settings) { s.ExpertCache = CacheSize{Fixed: true, Slots: slots} },
			fmt.Sprint("--expert-cache ", slots), fmt.Sprintf("a cache of %s experts", humanize.Comma(int64(slots))))
	}
	try(n, func(s *Settings) { s.ExpertCache = CacheSize{} }, "--expert-cache auto", "an automatic cache")
	try(n, func(s *Settings) { s.Int8KV = true }, "--kv int8", "int8 KV")
	if context := (p.KV - shortage) / (p.KV / p.Context) / 256 * 256; context > 0 {
		try(n, func(s *Settings) { s.MaxContext = context },
			fmt.Sprint("--max-context ", context), fmt.Sprintf("a context of %s tokens", humanize.Comma(int64(context))))
	}
	undrafted := n
	undrafted.Draft = 0
	try(undrafted, func(*Settings) {}, "--mtp off", "MTP off")
	if len(flags) > 0 || m.slotBytes == nil {
		return flags, words
	}
	flag := "--device cpu"
	if s.VRAMLimit > 0 {
		flag = fmt.Sprintf("--vram-limit %dMiB", (s.VRAMLimit+shortage)>>20+64)
	}
	return []string{flag}, []string{"the CPU as the device"}
}
