package sample

import (
	"cmp"
	"math"
)

// history knows the tokens that the penalties apply to. With no penalty set, it stays empty.
type history struct {
	presence, frequency, repetition float64
	prompt                          []int32

	ids []int32 // each token once
	// marks is 0 for a token not seen, and else 1 more than the times that it is in the reply.
	marks []int32
}

func newHistory(s Settings, prompt []int32) history {
	h := history{presence: s.PresencePenalty, frequency: s.FrequencyPenalty, repetition: cmp.Or(s.RepetitionPenalty, 1)}
	if h.repetition != 1 {
		h.prompt = append(h.prompt, prompt...)
	}
	return h
}

// tokens lists the tokens to penalise. Its first call learns the size of the vocabulary.
func (h *history) tokens(vocabulary int) []int32 {
	if h.marks == nil && (h.presence != 0 || h.frequency != 0 || h.repetition != 1) {
		h.marks, h.ids = make([]int32, vocabulary), make([]int32, 0, vocabulary)
		for _, id := range h.prompt {
			h.see(id)
		}
	}
	return h.ids
}

func (h *history) has(id int) bool { return id < len(h.marks) && h.marks[id] > 0 }

func (h *history) see(id int32) {
	if id >= 0 && int(id) < len(h.marks) && h.marks[id] == 0 {
		h.marks[id] = 1
		h.ids = append(h.ids, id)
	}
}

// add counts a token of the reply.
func (h *history) add(id int32) {
	if h.see(id); h.has(int(id)) {
		h.marks[id]++
	}
}

// penalise lowers the logit of one of h's tokens. A finite logit stays finite.
func (h *history) penalise(id int32, logit float32) float32 {
	if !finite(logit) {
		return logit
	}
	value := float64(logit)
	if value > 0 {
		value /= h.repetition
	} else {
		value *= h.repetition
	}
	if uses := h.marks[id] - 1; uses > 0 {
		value -= h.presence + h.frequency*float64(uses)
	}
	return float32(min(max(value, -math.MaxFloat32), math.MaxFloat32))
}
