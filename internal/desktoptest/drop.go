package desktoptest

import (
	"io"
	"net/url"
	"strconv"
	"time"

	"github.com/jezek/xgb"
	"github.com/jezek/xgb/xproto"
)

// Drop drops a file on the window, speaking XDND as a file manager does.
func (d *Desktop) Drop(path string) {
	d.t.Helper()
	// The library logs that there is no authority file, which this server does not need.
	xgb.Logger.SetOutput(io.Discard)
	x, err := xgb.NewConnDisplay(d.Display)
	d.check(err)
	defer x.Close()
	atom := func(name string) xproto.Atom {
		reply, err := xproto.InternAtom(x, false, uint16(len(name)), name).Reply()
		d.check(err)
		return reply.Atom
	}
	target, err := strconv.ParseUint(d.window, 10, 32)
	d.check(err)
	source, err := xproto.NewWindowId(x)
	d.check(err)
	root := xproto.Setup(x).DefaultScreen(x).Root
	d.check(xproto.CreateWindowChecked(x, 0, source, root, 0, 0, 1, 1, 0, xproto.WindowClassInputOnly, 0, 0, nil).Check())
	d.check(xproto.SetSelectionOwnerChecked(x, source, atom("XdndSelection"), xproto.TimeCurrentTime).Check())
	tell := func(message string, values [4]uint32) {
		event := xproto.ClientMessageEvent{
			Format: 32, Window: xproto.Window(target), Type: atom(message),
			Data: xproto.ClientMessageDataUnionData32New(append([]uint32{uint32(source)}, values[:]...)),
		}
		d.check(xproto.SendEventChecked(x, false, event.Window, 0, string(event.Bytes())).Check())
	}
	const version, pointer = 5 << 24, 500<<16 | 400
	tell("XdndEnter", [4]uint32{version, uint32(atom("text/uri-list"))})
	tell("XdndPosition", [4]uint32{0, pointer, 0, uint32(atom("XdndActionCopy"))})
	tell("XdndDrop", [4]uint32{})

	list := []byte((&url.URL{Scheme: "file", Path: path}).String() + "\r\n")
	defer time.AfterFunc(patience, x.Close).Stop()
	for {
		switch event, err := x.WaitForEvent(); e := event.(type) {
		case nil:
			d.t.Fatalf("the window did not take the drop (%v)", err)
		case xproto.SelectionRequestEvent:
			xproto.ChangeProperty(x, xproto.PropModeReplace, e.Requestor, e.Property, e.Target, 8, uint32(len(list)), list)
			answer := xproto.SelectionNotifyEvent{Time: e.Time, Requestor: e.Requestor, Selection: e.Selection, Target: e.Target, Property: e.Property}
			xproto.SendEvent(x, false, e.Requestor, 0, string(answer.Bytes()))
		case xproto.ClientMessageEvent:
			if e.Type == atom("XdndFinished") {
				return
			}
		}
	}
}
