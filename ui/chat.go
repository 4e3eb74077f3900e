package ui

import (
	"cmp"
	"errors"
	"slices"

	"fyne.io/fyne/v2"
	"fyne.io/fyne/v2/container"
	"fyne.io/fyne/v2/layout"

	"arclight/app"
	"arclight/app/config"
	"arclight/app/store"
	"arclight/ui/kit"
)

// chat is the screen with the open conversation.
type chat struct {
	w    *window
	view *fyne.Container
	// Chat has no ID until its first message is sent.
	store.Chat
	// visit counts the chats that have been opened, so that what arrives for an earlier one can be told apart.
	visit   int
	loading bool
	// turns are the replies under way in any chat, and turn is this chat's, or nil.
	turns []*turn
	turn  *turn
	// drafts keeps what was being written in other chats.
	drafts map[int64]draft
	keeper keeper

	transcript  *transcript
	notice      *kit.Notice
	destination *destination
	composer    *composer
}

func newChat(w *window) *chat {
	c := &chat{w: w, notice: kit.NewNotice(), destination: newDestination(w), drafts: map[int64]draft{}}
	c.keeper.saved = map[int64]draft{}
	c.transcript, c.composer = newTranscript(w), newComposer(w, c)
	footer := container.New(layout.NewCustomPaddedLayout(kit.Gap, kit.Gap, 0, 0), kit.Rows(kit.Gap, c.notice.View, c.destination.view, c.composer.view))
	c.view = container.NewBorder(nil, kit.Column(footer), nil, nil, c.transcript.view)
	return c
}

// update makes everything fit the state of the chat and the model.
func (c *chat) update() {
	c.destination.show(c.w.server)
	c.composer.update()
	c.transcript.update()
	c.w.header.update()
}

// startNew leaves any reply to go on in its own chat.
func (c *chat) startNew() {
	c.enter(store.Chat{})
	c.w.showChat()
}

// enter changes to a chat whose messages are yet to come.
func (c *chat) enter(next store.Chat) {
	c.composer.stopEditing()
	c.drafts[c.ID] = c.composer.draft()
	c.Chat, c.visit, c.loading, c.turn = next, c.visit+1, next.ID != 0, nil
	for _, t := range c.turns {
		if t.chat == next.ID && next.ID != 0 {
			c.turn = t
		}
	}
	c.transcript.reset()
	c.composer.set(c.drafts[next.ID])
	c.composer.recount()
	delete(c.drafts, next.ID)
	c.notice.Clear()
	c.w.options.show()
	c.w.sidebar.update()
	c.update()
	c.w.remember(func(v *config.Values) { v.LastChat = next.ID })
}

// open shows a saved chat. If message is not 0, it shows the branch through that message, and the message itself.
func (c *chat) open(next store.Chat, message int64) {
	if next.ID != c.ID {
		c.enter(next)
	}
	c.w.showPage(chatPage)
	if c.turn != nil {
		// The branch that is being written stays the current one.
		message = 0
	}
	c.reload(message, func() { c.transcript.showMessage(message) })
}

// reload reads the chat again, after changing to the branch through a message unless that is 0.
func (c *chat) reload(through int64, done func()) {
	w, id, visit := c.w, c.ID, c.visit
	w.disk.Add(func() {
		var branch []store.Message
		saved, err := w.store.Chat(id)
		if err == nil && through != 0 {
			err = w.store.Select(id, through)
		}
		if err == nil {
			branch, err = w.store.Branch(id)
		}
		w.post(func() {
			switch {
			case visit != c.visit:
			case err != nil:
				c.enter(store.Chat{})
				w.sidebar.reload()
				w.complain(err)
			default:
				c.loaded(saved, branch)
				done()
			}
		})
	})
}

func (c *chat) loaded(saved store.Chat, branch []store.Message) {
	first := c.loading
	if first {
		c.Chat, c.loading = saved, false
		c.w.options.show()
	}
	c.transcript.set(branch)
	c.update()
	if first {
		c.warnOfBlindness()
		c.composer.resume()
	}
}

func (c *chat) warnOfBlindness() {
	if model := c.w.assistant; model != nil && !model.SeesPictures() && slices.ContainsFunc(c.transcript.messages, hasPictures) {
		c.notice.Inform("This model reads text only, so it will not see the pictures in this chat.")
	}
}

// modelChanged follows a change of the model or of its settings.
func (c *chat) modelChanged() {
	c.transcript.recount()
	c.composer.recount()
	c.update()
}

// forget takes an attachment that could not be read out of the other chats' drafts.
func (c *chat) forget(a *attachment) {
	for id, d := range c.drafts {
		c.drafts[id] = draft{d.text, without(d.attachments, a)}
	}
}

// hasModel says so if there is none.
func (c *chat) hasModel() bool {
	switch {
	case c.w.assistant != nil:
		return true
	case c.w.opening():
		c.notice.Inform("The model is still loading.")
	default:
		c.notice.ShowError(errors.New("no model is open; choose one first"))
		c.offerModels()
	}
	return false
}

// offerModels adds a way to the models page to the notice, unless the empty chat shows one.
func (c *chat) offerModels() {
	if !c.transcript.empty.Visible() {
		c.notice.Offer("Choose a model", func() { c.w.showPage(modelsPage) })
	}
}

// send answers a new message, which takes the place of the edited one unless that is 0.
func (c *chat) send(d draft, edited int64) {
	history := c.transcript.messages
	if at := c.transcript.index(edited); at >= 0 {
		history = history[:at]
	}
	c.begin(history, &d)
	c.keepDrafts()
}

// regenerate answers again: in place of a reply, or after a message of the user's.
func (c *chat) regenerate(id int64) {
	at := c.transcript.index(id)
	if at < 0 || c.turn != nil || !c.hasModel() {
		return
	}
	if c.transcript.messages[at].Role == app.RoleUser {
		at++
	}
	c.composer.stopEditing()
	c.begin(c.transcript.messages[:at], nil)
	c.w.focus()
}

// step changes to the branch of an earlier or a later sibling of a message.
func (c *chat) step(m store.Message, by int) {
	to := slices.Index(m.Siblings, m.ID) + by
	if m.ID == 0 || c.turn != nil || to < 0 || to >= len(m.Siblings) {
		return
	}
	c.composer.stopEditing()
	c.notice.Clear()
	c.transcript.list.follow(false)
	c.reload(m.Siblings[to], func() {
		c.transcript.showMessage(m.Siblings[to])
		c.w.focus()
	})
}

func (c *chat) edit(m store.Message) {
	if m.ID != 0 && c.turn == nil {
		c.composer.edit(m)
	}
}

// last returns the latest message of a kind, or one with no ID.
func (c *chat) last(wanted func(store.Message) bool) store.Message {
	for _, m := range slices.Backward(c.transcript.messages) {
		if wanted(m) {
			return m
		}
	}
	return store.Message{}
}

func (c *chat) stop() {
	if c.turn != nil {
		c.turn.cancel()
	}
}

// stopAll stops the replies of every chat.
func (c *chat) stopAll() {
	for _, t := range c.turns {
		t.cancel()
	}
}

// tokens estimates what the chat takes of the context before a message, or in all if that is 0. It starts from the
// engine's own count at the last reply.
func (c *chat) tokens(before int64) (used int) {
	if c.turn != nil && c.turn.sofar.PromptTokens > 0 {
		return c.turn.sofar.PromptTokens + c.turn.sofar.Tokens
	}
	messages := c.transcript.messages
	if at := c.transcript.index(before); at >= 0 {
		messages = messages[:at]
	}
	for _, m := range slices.Backward(messages) {
		if stats, _ := m.Stats(); stats.Speed.PromptTokens > 0 {
			return used + stats.Speed.PromptTokens + stats.Tokens
		}
		used += c.estimate(m.Text)
		for _, a := range m.Attachments {
			used += c.transcript.tokens(a)
		}
	}
	return used + c.estimate(c.Options.System)
}

// estimate counts the start of a text and takes the rest to be alike, as it runs at every key.
func (c *chat) estimate(text string) int {
	start := text[:min(len(text), longestPaste)]
	return c.w.assistant.CountTokens(start) * len(text) / max(len(start), 1)
}

// setOptions changes how the model answers in this chat, from the next reply on.
func (c *chat) setOptions(o store.Options) {
	c.Options = o
	if id := c.ID; id != 0 {
		c.w.save(func() error { return c.w.store.SetOptions(id, o) })
	}
	c.composer.update()
}

// thinking returns whether the next reply will think, and with what effort if the model has levels.
func (c *chat) thinking() (offered app.Thinking, on bool, effort string) {
	if c.w.assistant == nil {
		return offered, false, ""
	}
	offered = c.w.assistant.Thinking()
	on, effort = offered.Default || !offered.Switchable, offered.DefaultEffort
	if offered.Switchable && c.Options.Think != nil {
		on = *c.Options.Think
	}
	if slices.Contains(offered.Efforts, c.Options.Effort) {
		effort = c.Options.Effort
	}
	return offered, on, effort
}

// thinkingText is empty if the model leaves nothing to choose.
func (c *chat) thinkingText() string {
	switch offered, on, effort := c.thinking(); {
	case !offered.Switchable && len(offered.Efforts) == 0:
		return ""
	case on:
		return "Thinking: " + cmp.Or(effort, "on")
	}
	return "Thinking: off"
}

func (c *chat) chooseThinking() {
	offered, on, effort := c.thinking()
	var items []*fyne.MenuItem
	add := func(text string, think bool, level string) {
		items = append(items, choice(text, think == on && (level == "" || level == effort), func() {
			o := c.Options
			o.Think, o.Effort = &think, level
			c.setOptions(o)
			c.w.options.showPreset()
		}))
	}
	if offered.Switchable {
		add("Off", false, "")
	}
	if len(offered.Efforts) == 0 {
		add("On", true, "")
	}
	for _, level := range offered.Efforts {
		add("Effort: "+level, true, level)
	}
	c.w.showMenu(c.composer.thinking, items...)
}
