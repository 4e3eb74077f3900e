package ui

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"

	"fyne.io/fyne/v2"
	"fyne.io/fyne/v2/container"
	"fyne.io/fyne/v2/widget"

	"arclight/app"
	"arclight/app/api"
	"arclight/app/config"
	"arclight/ui/kit"
)

// sharing is the window's API.
type sharing struct {
	// server is nil while it is off.
	server *api.Server
	stop   context.CancelFunc
	// current stops the request that has the model or waits for it.
	current atomic.Pointer[context.CancelFunc]
}

// sharedModel has requests take their turns with the chats and the tuning.
type sharedModel struct {
	api.Model
	w     *window
	lease context.Context
}

func (m sharedModel) Reply(ctx context.Context, r app.Request, notify func(app.Event)) (app.Reply, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(m.lease, cancel)()
	m.w.sharing.current.Store(&cancel)
	granted, done := m.w.engine.Reserve()
	defer done()
	select {
	case <-granted:
	case <-ctx.Done():
	}
	if ctx.Err() != nil || m.lease.Err() != nil {
		return app.Reply{Finish: app.FinishCancelled}, nil
	}
	reply, err := m.Model.Reply(ctx, r, func(e app.Event) {
		m.w.meter.Event(e)
		notify(e)
	})
	m.w.meter.Finish(reply)
	return reply, err
}

func (s *sharing) interrupt() {
	if cancel := s.current.Load(); cancel != nil {
		(*cancel)()
	}
}

// offerModel gives the API the model that is open, unless that is a server's.
func (w *window) offerModel() {
	if w.sharing.server == nil {
		return
	}
	var offered api.Model
	if model, onThisPC := w.assistant.(api.Model); onThisPC {
		offered = sharedModel{model, w, w.lease}
	}
	w.sharing.server.SetModel(offered)
}

func (w *window) startSharing(port int, network bool, key string) error {
	options := api.Options{Port: port, Key: key}
	if network {
		options.Host = "0.0.0.0"
	}
	server, err := api.Listen(options)
	if errors.Is(err, api.ErrNeedsKey) {
		return errors.New("sharing with other machines needs a key; give one")
	} else if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(w.ctx)
	w.sharing.server, w.sharing.stop = server, stop
	w.offerModel()
	w.sidebar.showSharing(true)
	go func() {
		if err := server.Serve(ctx); err != nil {
			w.post(func() {
				w.stopSharing()
				w.complain(err)
			})
		}
	}()
	return nil
}

func (w *window) stopSharing() {
	if s := &w.sharing; s.server != nil {
		s.stop()
		// The port must be free at once, as the switch may be turned on again.
		s.server.Close()
		s.server = nil
	}
	w.sidebar.showSharing(false)
}

// resumeSharing turns the API on if it was on in the last run.
func (w *window) resumeSharing(last config.Values) error {
	if !last.Share {
		return nil
	}
	keys, err := w.config.Keys()
	if err == nil {
		err = w.startSharing(cmp.Or(last.SharePort, api.DefaultPort), last.ShareNetwork, keys[config.OwnKey])
	}
	if err != nil {
		return fmt.Errorf("the local API is off: %w", err)
	}
	return nil
}

// shareSheet holds the API's switch, and the settings that can be changed while it is off.
type shareSheet struct {
	w           *window
	on, network *kit.Check
	port, key   *field
	address     *widget.Label
	serving     fyne.CanvasObject
	notice      *kit.Notice
}

func (w *window) showSharing() {
	saved, escape := w.config.Get(), map[fyne.KeyName]func(){fyne.KeyEscape: w.closeOverlay}
	s := &shareSheet{w: w, port: newField("", escape), key: newKeyField("None", escape), address: kit.Heading(""), notice: kit.NewNotice()}
	keys, err := w.config.Keys()
	if err != nil {
		s.notice.ShowError(err)
	}
	s.port.SetText(strconv.Itoa(cmp.Or(saved.SharePort, api.DefaultPort)))
	s.key.SetText(keys[config.OwnKey])
	s.on = kit.NewCheck("Share the open model", w.sharing.server != nil, s.turn)
	s.network = kit.NewCheck("Also with other machines, unencrypted", saved.ShareNetwork, func(on bool) {
		if on && s.key.Text == "" {
			s.key.SetText(rand.Text())
		}
	})
	s.serving = labelled("Address", container.NewBorder(nil, nil, nil, kit.CopyButton("Copy", func() string { return s.address.Text }), s.address))
	copyKey := kit.CopyButton("Copy", func() string { return s.key.Text })
	s.key.OnChanged = func(text string) { kit.SetEnabled(copyKey, text != "") }
	s.key.OnChanged(s.key.Text)
	key := container.NewBorder(nil, nil, nil, copyKey, s.key)
	about := paragraph("Other programs can use the model by OpenAI's API, or by Anthropic's at the same address without /v1. " +
		"Their requests take turns with your chats. Turn sharing off to change its settings.")
	s.update()
	form := kit.Rows(kit.Gap, s.on, s.serving, labelled("Port", s.port), labelled("Key", key), s.network, s.notice.View)
	w.showSheet("Local API", 520, kit.Rows(kit.Gap/2, about, kit.Padded(kit.Gap/2, kit.Gap/2, form)))
	w.frame.Canvas().Focus(s.on)
}

func (s *shareSheet) turn(on bool) {
	s.notice.Clear()
	if !on {
		s.w.stopSharing()
		s.w.remember(func(v *config.Values) { v.Share = false })
	} else if err := s.start(); err != nil {
		s.on.SetChecked(false)
		s.notice.ShowError(err)
	}
	s.update()
}

func (s *shareSheet) start() error {
	port, err := strconv.ParseUint(strings.TrimSpace(s.port.Text), 10, 16)
	if err != nil || port == 0 {
		return fmt.Errorf("%q is not a port; give a number from 1 to 65535", s.port.Text)
	}
	w, key, network := s.w, strings.TrimSpace(s.key.Text), s.network.Checked
	if err := w.startSharing(int(port), network, key); err != nil {
		return err
	}
	// In one step, so that the next run cannot share without the key.
	w.saveSettings(func() error {
		if err := w.config.SetKey(config.OwnKey, key); err != nil {
			return err
		}
		return w.config.Update(func(v *config.Values) { v.Share, v.SharePort, v.ShareNetwork = true, int(port), network })
	})
	return nil
}

func (s *shareSheet) update() {
	server := s.w.sharing.server
	if kit.SetVisible(s.serving, server != nil); server != nil {
		s.address.SetText(server.URL() + "/v1")
		if s.w.server != nil || s.w.assistant == nil && !s.w.opening() {
			s.notice.Inform("Requests are refused until a model on this PC is open.")
		}
	}
	for _, setting := range []fyne.Disableable{s.port, s.key, s.network} {
		kit.SetEnabled(setting, server == nil)
	}
}
