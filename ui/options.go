package ui

import (
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"fyne.io/fyne/v2"
	"fyne.io/fyne/v2/container"
	"fyne.io/fyne/v2/theme"
	"fyne.io/fyne/v2/widget"

	"arclight/app"
	"arclight/app/store"
	"arclight/ui/kit"
)

// longestPrompt is the most bytes that are pasted into the system prompt.
const longestPrompt = 32_000

// knob is a sampling setting as text, which is empty for the model's own value.
type knob struct {
	name, about string
	get         func(app.Sampling) string
	// set leaves the setting alone if the text is no number in its range, and returns that range.
	set func(s *app.Sampling, text string) (complaint string)
}

func newKnob[T int | uint64 | float64](name, about string, low, high T, parse func(string) (T, error), at func(*app.Sampling) **T) knob {
	get := func(s app.Sampling) string {
		if value := *at(&s); value != nil {
			return fmt.Sprint(*value)
		}
		return ""
	}
	return knob{name, about, get, func(s *app.Sampling, text string) string {
		text = strings.ReplaceAll(strings.TrimSpace(text), ",", ".")
		switch value, err := parse(text); {
		case text == "":
			*at(s) = nil
		case err == nil && value >= low && value <= high:
			*at(s) = &value
		default:
			return fmt.Sprintf("Give a number from %v to %v.", low, high)
		}
		return ""
	}}
}

func parseFloat(text string) (float64, error) { return strconv.ParseFloat(text, 64) }
func parseSeed(text string) (uint64, error)   { return strconv.ParseUint(text, 10, 64) }

var knobs = []knob{
	newKnob("Temperature", "Higher is more varied; 0 never varies.", 0, 5, parseFloat, func(s *app.Sampling) **float64 { return &s.Temperature }),
	newKnob("Top-k", "Keeps this many tokens; 0 keeps all.", 0, 100_000, strconv.Atoi, func(s *app.Sampling) **int { return &s.TopK }),
	newKnob("Top-p", "Keeps this share of the probability.", 0, 1, parseFloat, func(s *app.Sampling) **float64 { return &s.TopP }),
	newKnob("Min-p", "Drops tokens below this share of the best.", 0, 1, parseFloat, func(s *app.Sampling) **float64 { return &s.MinP }),
	newKnob("Presence penalty", "Above 0, favours tokens not yet used.", -2, 2, parseFloat, func(s *app.Sampling) **float64 { return &s.PresencePenalty }),
	newKnob("Frequency penalty", "Above 0, avoids tokens used often.", -2, 2, parseFloat, func(s *app.Sampling) **float64 { return &s.FrequencyPenalty }),
	newKnob("Repeat penalty", "Above 1, discourages repeats.", 0.5, 3, parseFloat, func(s *app.Sampling) **float64 { return &s.RepetitionPenalty }),
	newKnob("Seed", "The same seed gives the same reply.", 0, 1<<64-1, parseSeed, func(s *app.Sampling) **uint64 { return &s.Seed }),
}

var builtInPresets = []store.Preset{
	{Name: "Model's defaults"},
	{Name: "Precise", Options: store.Options{Sampling: app.Sampling{Temperature: new(0.2), TopP: new(0.9)}}},
	{Name: "Creative", Options: store.Options{Sampling: app.Sampling{Temperature: new(1.1), TopK: new(0), TopP: new(1.0), MinP: new(0.05)}}},
	{Name: "Brief", Options: store.Options{System: "Answer in as few words as will do."}},
}

// options is the pane with the open chat's system prompt and sampling. Changes hold from the next reply on.
type options struct {
	w       *window
	view    fyne.CanvasObject
	presets []store.Preset
	// showing is set while the fields are filled in.
	showing bool

	preset, forget *button
	system         *field
	fields         []*field
	notes          []*widget.Label
}

func newOptions(w *window) *options {
	o := &options{w: w}
	keys := map[fyne.KeyName]func(){fyne.KeyEscape: func() { w.showPane(noPane) }}
	o.system = newTextArea("How the model should behave in this chat", keys, func(text string) bool {
		if len(text) > longestPrompt {
			w.complain(fmt.Errorf("a system prompt takes up to %d kB; attach a longer text to a message", longestPrompt/1000))
		}
		return len(text) > longestPrompt
	})
	o.system.SetMinRowsVisible(4)
	o.system.OnChanged = o.changed
	o.preset = w.newButton("", downIcon, "", o.choosePreset)
	o.preset.Importance, o.preset.IconPlacement, o.preset.Alignment = widget.MediumImportance, widget.ButtonIconTrailingText, widget.ButtonAlignLeading
	o.forget = w.newButton("", theme.DeleteIcon(), "Delete this preset", o.deletePreset)
	save := w.newButton("Save as…", nil, "Keep these settings as a preset", o.savePreset)

	list := kit.Rows(0,
		kit.Heading("Preset"), kit.Padded(0, kit.Gap, container.NewBorder(nil, nil, nil, container.NewHBox(o.forget, save), o.preset)), kit.Space(0, kit.Gap),
		kit.Heading("System prompt"), kit.Padded(0, kit.Gap, o.system), kit.Space(0, kit.Gap),
		kit.Rows(kit.Tight(), kit.Heading("Sampling"), kit.Caption("An empty field keeps the value that the model's maker chose.")))
	scroll := container.NewVScroll(kit.Padded(kit.Gap, kit.Gap, list))
	for _, k := range knobs {
		entry, note := newField("Default", keys), oneLine(k.about)
		line := container.NewBorder(nil, nil, nil, container.NewCenter(kit.Padded(0, kit.Gap, kit.Sized(76, 0, entry))), kit.Rows(kit.Tight(), widget.NewLabel(k.name), note))
		entry.OnChanged = o.changed
		entry.focused = func() {
			top := line.Position().Y
			scroll.ScrollToOffset(fyne.NewPos(0, min(max(scroll.Offset.Y, top+line.Size().Height+kit.Margin-scroll.Size().Height), top)))
		}
		o.fields, o.notes = append(o.fields, entry), append(o.notes, note)
		list.Add(line)
	}
	o.system.focused = scroll.ScrollToTop
	o.view = scroll
	return o
}

// show fills the fields in from the open chat.
func (o *options) show() {
	o.showing = true
	now := o.w.chat.Options
	o.system.SetText(now.System)
	for i, k := range knobs {
		o.fields[i].SetText(k.get(now.Sampling))
	}
	o.showing = false
	o.read()
	o.showPreset()
}

// read returns the options that the fields hold, and marks those that make no sense.
func (o *options) read() store.Options {
	next := o.w.chat.Options
	next.System = o.system.Text
	for i, k := range knobs {
		note, importance := k.about, widget.LowImportance
		if complaint := k.set(&next.Sampling, o.fields[i].Text); complaint != "" {
			note, importance = complaint, widget.DangerImportance
		}
		o.notes[i].Importance = importance
		kit.SetText(o.notes[i], note)
	}
	return next
}

func (o *options) changed(string) {
	if !o.showing {
		o.w.chat.setOptions(o.read())
		o.showPreset()
	}
}

// matching returns the user's or the built-in preset that the chat's options equal.
func (o *options) matching() (name string, own bool) {
	for i, p := range slices.Concat(o.presets, builtInPresets) {
		if reflect.DeepEqual(p.Options, o.w.chat.Options) {
			return p.Name, i < len(o.presets)
		}
	}
	return "Custom", false
}

func (o *options) showPreset() {
	name, own := o.matching()
	o.preset.SetText(kit.Shorten(name, 22))
	kit.SetVisible(o.forget, own)
}

func (o *options) choosePreset() {
	var items []*fyne.MenuItem
	now, _ := o.matching()
	for _, p := range slices.Concat(builtInPresets, o.presets) {
		items = append(items, choice(p.Name, p.Name == now, func() {
			o.w.chat.setOptions(p.Options)
			o.show()
		}))
	}
	o.w.showMenu(o.preset, items...)
}

// changePresets makes a change, and then reads the presets again.
func (o *options) changePresets(change func() error) {
	o.w.save(change)
	o.reload()
}

func (o *options) reload() {
	o.w.save(func() error {
		presets, err := o.w.store.Presets()
		o.w.post(func() {
			o.presets = presets
			o.showPreset()
		})
		return err
	})
}

func (o *options) savePreset() {
	now := o.w.chat.Options
	o.w.askName("Save as a preset", "Save", "", func(name string) {
		o.changePresets(func() error { return o.w.store.SavePreset(store.Preset{Name: name, Options: now}) })
	})
}

func (o *options) deletePreset() {
	name, _ := o.matching()
	o.changePresets(func() error { return o.w.store.DeletePreset(name) })
}
