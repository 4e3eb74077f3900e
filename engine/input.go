package engine

import (
	"errors"
	"fmt"
	"hash/maphash"

	"arclight/engine/compute"
	"arclight/engine/model"
)

// Input is a whole conversation, ready to be continued.
type Input struct {
	Tokens []int32
	// Each Pad among the tokens takes the next row of the pictures. Without pictures it is a token like any other.
	Pad      int32
	Pictures []Picture
	// Stable is the number of tokens that the conversation's next turn will probably begin with.
	Stable int
}

// Picture is a picture as the model reads it.
type Picture struct {
	// Rows are embeddings, end to end.
	Rows []float32
	// Offsets places each row relative to the picture's start, after which the position moves on by Advance.
	// Without offsets, rows count as text does.
	Offsets [][3]int32
	Advance int32
}

// cell is what a session must find unchanged to reuse a token that it has read.
type cell struct {
	id       int32
	position model.Position
	// row is the hash of a picture's row, as all pictures' tokens have the same id.
	row uint64
}

var rowSeed = maphash.MakeSeed()

func cellOf(t model.Token) cell {
	c := cell{id: t.ID, position: t.Position}
	if t.Embedding != nil {
		c.row = maphash.Bytes(rowSeed, compute.Bytes(t.Embedding))
	}
	return c
}

func textToken(id, position int32) model.Token {
	return model.Token{ID: id, Position: model.Position{position, position, position}}
}

// place gives each token its position and, in a picture, its row. It also returns the next position.
func (in Input) place(m *model.Model) (tokens []model.Token, next int32, err error) {
	if len(in.Tokens) == 0 {
		return nil, 0, errors.New("the prompt is empty; write something to continue")
	}
	tokens = make([]model.Token, len(in.Tokens))
	rows, pads := 0, 0
	for _, picture := range in.Pictures {
		rows += len(picture.Rows) / m.Width
	}
	pictures, row := in.Pictures, 0
	for i, id := range in.Tokens {
		tokens[i] = textToken(id, next)
		if id == in.Pad && rows > 0 {
			pads++
		}
		if id != in.Pad || len(pictures) == 0 {
			next++
			continue
		}
		picture := &pictures[0]
		tokens[i].Embedding = picture.Rows[row*m.Width:][:m.Width]
		if picture.Offsets == nil {
			next++
		} else {
			for axis, offset := range picture.Offsets[row] {
				tokens[i].Position[axis] += offset
			}
		}
		if row++; row*m.Width == len(picture.Rows) {
			if picture.Offsets != nil {
				next += picture.Advance
			}
			pictures, row = pictures[1:], 0
		}
	}
	if pads != rows {
		return nil, 0, fmt.Errorf("the prompt has places for %d picture rows but the pictures have %d; remove any picture tokens from its text", pads, rows)
	}
	return tokens, next, nil
}
