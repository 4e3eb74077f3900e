//go:build !windows

package clipboard

import (
	"errors"
	"io"
	"math"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/jezek/xgb"
	"github.com/jezek/xgb/xproto"
)

// patience is how long the clipboard's owner may stay silent.
const patience = 3 * time.Second

// The library logs when there is no authority file, which is no fault.
var silence = sync.OnceFunc(func() { xgb.Logger.SetOutput(io.Discard) })

// Read asks the X server. It may wait for another program, so it does not belong on Fyne's goroutine.
func Read() (content Content, err error) {
	silence()
	x, err := xgb.NewConn()
	if err != nil {
		return content, err
	}
	s := selection{x: x, timeout: time.AfterFunc(patience, x.Close)}
	defer func() {
		if s.timeout.Stop() {
			x.Close()
		}
	}()
	if s.window, err = xproto.NewWindowId(x); err != nil {
		return content, err
	}
	xproto.CreateWindow(x, 0, s.window, xproto.Setup(x).DefaultScreen(x).Root, 0, 0, 1, 1, 0,
		xproto.WindowClassInputOnly, 0, xproto.CwEventMask, []uint32{xproto.EventMaskPropertyChange})

	var offered []xproto.Atom
	for atom := range slices.Chunk(s.fetch("TARGETS"), 4) {
		if len(atom) == 4 {
			offered = append(offered, xproto.Atom(xgb.Get32(atom)))
		}
	}
	if slices.Contains(offered, s.atom("text/uri-list")) {
		content.Paths = localPaths(string(s.fetch("text/uri-list")))
	}
	// Spreadsheets offer a picture of the cells beside their text, and the text is what was meant.
	if len(content.Paths) > 0 || slices.Contains(offered, s.atom("UTF8_STRING")) {
		return content, s.err
	}
	for _, format := range []string{"image/png", "image/jpeg", "image/webp", "image/bmp", "image/gif"} {
		if slices.Contains(offered, s.atom(format)) {
			content.Picture = s.fetch(format)
			break
		}
	}
	return content, s.err
}

func localPaths(list string) (paths []string) {
	for line := range strings.Lines(list) {
		if address, err := url.Parse(strings.TrimSpace(line)); err == nil && address.Scheme == "file" {
			paths = append(paths, address.Path)
		}
	}
	return paths
}

// selection is one conversation with the clipboard's owner. After its first error, every step does nothing.
type selection struct {
	x       *xgb.Conn
	window  xproto.Window
	timeout *time.Timer
	err     error
}

func (s *selection) atom(name string) xproto.Atom {
	if s.err != nil {
		return xproto.AtomNone
	}
	reply, err := xproto.InternAtom(s.x, false, uint16(len(name)), name).Reply()
	if s.err = err; err != nil {
		return xproto.AtomNone
	}
	return reply.Atom
}

func (s *selection) await(wanted func(xgb.Event) bool) {
	for s.err == nil {
		event, _ := s.x.WaitForEvent()
		if event == nil {
			s.err = errors.New("the program that holds the clipboard does not answer; copy again")
		} else if s.timeout.Reset(patience); wanted(event) {
			return
		}
	}
}

// take reads a property and deletes it, which asks the owner for the next piece.
func (s *selection) take(property xproto.Atom) (value []byte, kind xproto.Atom) {
	if s.err != nil {
		return nil, xproto.AtomNone
	}
	reply, err := xproto.GetProperty(s.x, true, s.window, property, xproto.GetPropertyTypeAny, 0, math.MaxInt32/4).Reply()
	if s.err = err; err != nil {
		return nil, xproto.AtomNone
	}
	return reply.Value, reply.Type
}

// fetch returns the clipboard in one format. Large contents come in pieces, of which the last is empty.
func (s *selection) fetch(format string) []byte {
	clipboard, target, property, inPieces := s.atom("CLIPBOARD"), s.atom(format), s.atom("ARCLIGHT_PASTE"), s.atom("INCR")
	if s.err != nil {
		return nil
	}
	xproto.ConvertSelection(s.x, s.window, clipboard, target, property, xproto.TimeCurrentTime)
	s.await(func(event xgb.Event) bool {
		_, answered := event.(xproto.SelectionNotifyEvent)
		return answered
	})
	if whole, kind := s.take(property); kind != inPieces {
		return whole
	}
	var all []byte
	for {
		s.await(func(event xgb.Event) bool {
			change, changed := event.(xproto.PropertyNotifyEvent)
			return changed && change.State == xproto.PropertyNewValue
		})
		piece, _ := s.take(property)
		if len(piece) == 0 {
			return all
		}
		all = append(all, piece...)
	}
}
