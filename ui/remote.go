package ui

import (
	"context"
	"slices"
	"strings"

	"fyne.io/fyne/v2"
	"fyne.io/fyne/v2/container"
	"fyne.io/fyne/v2/layout"
	"fyne.io/fyne/v2/theme"
	"fyne.io/fyne/v2/widget"

	"arclight/app/config"
	"arclight/app/remote"
	"arclight/ui/kit"
)

// mostServers are remembered.
const mostServers = 4

// connect has chats go to a model on a server, in place of the one on this PC.
func (w *window) connect(server remote.Server, name string) {
	// A message that waits for a model on this PC was not meant for a server.
	w.chat.composer.waiting = false
	ctx, post := w.beginLoading("", "Connecting to "+server.Host(), &server)
	w.engine.Add(func() {
		w.unload()
		model, err := server.Open(ctx, name)
		if err != nil {
			post(func() {
				w.cancelLoading()
				w.complain(err)
				w.chat.notice.Offer("Connect again", w.showServers)
			})
			return
		}
		w.loaded = model
		post(func() {
			w.remember(func(v *config.Values) { v.LastServer, v.LastServerModel = server.String(), name })
			w.ready("", model)
		})
	})
}

// reconnect goes back to the server of the last run.
func (w *window) reconnect(last config.Values) {
	keys, err := w.config.Keys()
	var server remote.Server
	if err == nil {
		server, err = remote.Parse(last.LastServer, keys[last.LastServer])
	}
	if err != nil {
		w.complain(err)
		return
	}
	w.connect(server, last.LastServerModel)
}

// destination stands over the message field for as long as chats go to a server.
type destination struct {
	view  *kit.Panel
	label *widget.Label
}

func newDestination(w *window) *destination {
	d := &destination{label: &widget.Label{Wrapping: fyne.TextWrapWord}}
	icon := kit.Padded(0, kit.Gap/2, widget.NewIcon(theme.NewWarningThemedResource(awayIcon)))
	change := middle(w.newButton("Change", nil, "Another server or model (Ctrl+U)", w.showServers))
	d.view = kit.NewPanel(kit.ColorCaution, 2, container.NewBorder(nil, nil, icon, change, d.label))
	d.view.Hide()
	return d
}

func (d *destination) show(server *remote.Server) {
	switch kit.SetVisible(d.view, server != nil); {
	case server == nil:
	case server.Loopback():
		kit.SetText(d.label, "This chat leaves Arclight: it is sent to the server at "+server.Host()+".")
	case server.Encrypted():
		kit.SetText(d.label, "This chat leaves this PC: it is sent to "+server.Host()+".")
	default:
		kit.SetText(d.label, "This chat leaves this PC: it is sent, unencrypted, to "+server.Host()+".")
	}
}

// serverSheet asks for a server, and then for one of its models.
type serverSheet struct {
	w    *window
	keys map[string]string
	// keyOf is the server whose saved key is in the field, if any.
	keyOf string
	// server has listed the models. stop ends the wait for a list.
	server remote.Server
	stop   context.CancelFunc

	address, key *field
	known        *fyne.Container
	models       *kit.Select
	modelRow     fyne.CanvasObject
	notice       *kit.Notice
	action       *button
}

func (w *window) showServers() {
	s := &serverSheet{w: w, stop: func() {}, known: kit.Rows(0), notice: kit.NewNotice(), models: kit.NewSelect("")}
	keys := map[fyne.KeyName]func(){fyne.KeyReturn: s.proceed, fyne.KeyEscape: w.closeOverlay}
	s.address, s.key = newField("http://192.168.1.20:8000/v1", keys), newKeyField("If the server needs one", keys)
	s.modelRow = labelled("Model", s.models)
	s.action = w.newButton("", nil, "", s.proceed)
	s.action.Importance = widget.HighImportance
	s.address.OnChanged, s.key.OnChanged = s.addressChanged, func(string) { s.reset() }
	s.reset()
	var err error
	if s.keys, err = w.config.Keys(); err != nil {
		s.notice.ShowError(err)
	}
	saved := w.config.Get().Servers
	for _, address := range slices.Backward(saved) {
		s.addKnown(address)
	}

	about := paragraph("Any OpenAI-compatible server will do, such as vLLM, SGLang, llama-server or another Arclight. " +
		"Each message then sends it the whole chat, with its pictures and files.")
	buttons := container.NewHBox(layout.NewSpacer(), w.newButton("Cancel", nil, "", w.closeOverlay), s.action)
	form := kit.Rows(kit.Gap, labelled("Address", s.address), labelled("Key", s.key), s.modelRow, s.notice.View)
	w.showSheet("Chat through a server", 560, kit.Rows(kit.Gap/2, about, s.known, kit.Padded(0, kit.Gap/2, form), kit.Padded(kit.Gap, kit.Gap/2, buttons)))
	if w.frame.Canvas().Focus(s.address); len(saved) > 0 {
		s.address.replace(saved[len(saved)-1])
	}
}

func (s *serverSheet) addKnown(address string) {
	var row *fyne.Container
	use := s.w.newButton(kit.Shorten(address, 48), awayIcon, "", func() {
		s.address.replace(address)
		s.list()
	})
	use.Alignment = widget.ButtonAlignLeading
	row = container.NewBorder(nil, nil, nil, s.w.newButton("Forget", nil, "", func() {
		s.known.Remove(row)
		if delete(s.keys, address); s.address.Text == address {
			s.address.replace("")
		}
		s.w.forgetServer(address)
	}), use)
	s.known.Add(row)
}

// addressChanged keeps a saved key from going to any server but its own.
func (s *serverSheet) addressChanged(text string) {
	server, _ := remote.Parse(text, "")
	if address := server.String(); s.keys[address] != "" {
		s.keyOf = address
		s.key.SetText(s.keys[address])
	} else if s.keyOf != "" {
		s.keyOf = ""
		s.key.SetText("")
	}
	s.reset()
}

// reset goes back to before the models were listed.
func (s *serverSheet) reset() {
	s.stop()
	s.notice.Clear()
	s.modelRow.Hide()
	s.action.SetText("Connect")
}

func (s *serverSheet) proceed() {
	if !s.modelRow.Visible() {
		s.list()
		return
	}
	s.w.closeOverlay()
	s.w.rememberServer(s.server.String(), strings.TrimSpace(s.key.Text))
	s.w.connect(s.server, s.models.Selected)
}

func (s *serverSheet) list() {
	s.reset()
	server, err := remote.Parse(s.address.Text, s.key.Text)
	if err != nil {
		s.notice.ShowError(err)
		return
	}
	ctx, stop := context.WithCancel(s.w.ctx)
	s.stop = stop
	s.action.SetText("Connecting…")
	// A click has taken the focus away, and Enter should go on from here.
	s.w.frame.Canvas().Focus(s.address)
	go func() {
		names, err := server.Models(ctx)
		s.w.post(func() {
			if ctx.Err() == nil {
				s.listed(server, names, err)
			}
		})
	}()
}

func (s *serverSheet) listed(server remote.Server, names []string, err error) {
	if s.reset(); err != nil {
		s.notice.ShowError(err)
		return
	}
	s.server, s.models.Options = server, names
	s.models.SetSelectedIndex(max(0, slices.Index(names, s.w.config.Get().LastServerModel)))
	kit.SetVisible(s.modelRow, true)
	s.action.SetText("Chat")
}

// rememberServer makes it the latest, and forgets those that are too many.
func (w *window) rememberServer(address, key string) {
	others := without(w.config.Get().Servers, address)
	for _, oldest := range others[:max(0, len(others)-mostServers+1)] {
		w.forgetServer(oldest)
	}
	w.remember(func(v *config.Values) { v.Servers = append(without(v.Servers, address), address) })
	w.saveSettings(func() error { return w.config.SetKey(address, key) })
}

func (w *window) forgetServer(address string) {
	w.remember(func(v *config.Values) {
		if v.Servers = without(v.Servers, address); v.LastServer == address {
			v.LastServer, v.LastServerModel = "", ""
		}
	})
	w.saveSettings(func() error { return w.config.SetKey(address, "") })
}
