// Package speculate guesses a reply's next tokens, and decides how many guesses are worth checking.
package speculate

// matchTokens is the shortest repeat that Lookup follows.
const matchTokens = 3

// Lookup guesses that a text will go on as it did the last time that it ended this way.
type Lookup struct {
	text []int32
	// after maps a run of tokens to the index that followed it most recently, the text's own end aside.
	after map[[matchTokens]int32]int
	// source is the index of the token being guessed at, while the guesses hold, and otherwise 0.
	source int
}

// NewLookup starts with a prompt.
func NewLookup(prompt []int32) *Lookup {
	const replyRoom = 1024
	l := &Lookup{text: make([]int32, 0, len(prompt)+replyRoom), after: make(map[[matchTokens]int32]int, len(prompt)+replyRoom)}
	for _, id := range prompt {
		l.Append(id)
	}
	return l
}

func (l *Lookup) ending() [matchTokens]int32 {
	return [matchTokens]int32(l.text[len(l.text)-matchTokens:])
}

// Append adds a token to the text.
func (l *Lookup) Append(id int32) {
	if len(l.text) >= matchTokens {
		l.after[l.ending()] = len(l.text)
	}
	l.text = append(l.text, id)
	// A passage that is being copied stays the source, though a later one may end alike.
	if l.source > 0 && l.text[l.source] == id {
		l.source++
	} else if l.source = 0; len(l.text) >= matchTokens {
		l.source = l.after[l.ending()]
	}
}

// Guess returns the tokens that followed the match, and the match's length up to most.
func (l *Lookup) Guess(most int) (following []int32, length int) {
	if l.source == 0 {
		return nil, 0
	}
	for length < min(most, l.source) && l.text[l.source-1-length] == l.text[len(l.text)-1-length] {
		length++
	}
	return l.text[l.source:], length
}
