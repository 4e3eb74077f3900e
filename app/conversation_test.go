package app

import (
	"fmt"
	"strings"
	"testing"

	"arclight/internal/testmodels"
)

func chatOf(turns int) []Message {
	chat := []Message{{Role: RoleSystem, Text: "Be brief."}}
	for i := range turns {
		chat = append(chat, user(fmt.Sprintf("What comes after %d?", i)), Message{Role: RoleAssistant, Text: fmt.Sprint(i + 1), Reasoning: "Count on."})
	}
	return chat[:len(chat)-1]
}

func TestAnEditReadsOnlyFromItsTurn(t *testing.T) {
	path, chat := testmodels.Tiny(t, "qwen4exp"), chatOf(10)
	chat[3].Pictures = []Picture{picture(t, "shapes-square.png")}
	ask := func(a *Assistant, messages []Message) Reply {
		r := greedy(6, messages...)
		r.Think = new(true)
		return must(a.Reply(t.Context(), r, nil))(t)
	}
	a, lengths := load(t, path, Settings{}), []int{0}
	for turn := 1; turn <= 10; turn++ {
		reply := ask(a, chat[:2*turn])
		if lengths = append(lengths, reply.PromptTokens); reply.ReusedTokens < lengths[turn-1]-12 {
			t.Errorf("turn %d reused %d tokens of %d", turn, reply.ReusedTokens, lengths[turn-1])
		}
	}
	chat[15].Text = "And before it?"
	edited := ask(a, chat[:16])
	if edited.ReusedTokens < lengths[7]-12 {
		t.Errorf("an edit of turn 8 reused %d tokens, and turn 7 had %d", edited.ReusedTokens, lengths[7])
	}
	checkSameReply(t, edited, ask(load(t, path, Settings{}), chat[:16]))
}

func TestALongChatLosesItsOldestTurns(t *testing.T) {
	path, chat := testmodels.Tiny(t, "qwen35"), chatOf(40)
	a := load(t, path, Settings{MaxContext: 400})
	reply := must(a.Reply(t.Context(), greedy(5, chat[:78]...), nil))(t)
	if reply.Dropped == 0 || reply.Dropped%2 != 0 || reply.PromptTokens > 300 || reply.PromptTokens < 240 {
		t.Fatalf("dropped %d messages, leaving %d tokens", reply.Dropped, reply.PromptTokens)
	}
	kept := append([]Message{chat[0]}, chat[1+reply.Dropped:78]...)
	checkSameReply(t, reply, must(load(t, path, Settings{}).Reply(t.Context(), greedy(5, kept...), nil))(t))

	if next := must(a.Reply(t.Context(), greedy(5, chat...), nil))(t); next.Dropped != reply.Dropped || next.ReusedTokens < 200 {
		t.Errorf("the next turn dropped %d messages and reused %d tokens", next.Dropped, next.ReusedTokens)
	}
}

func TestAReplyThatFillsTheContextGoesOn(t *testing.T) {
	path, chat := testmodels.Tiny(t, "llama"), chatOf(6)
	size := must(load(t, path, Settings{}).Reply(t.Context(), greedy(1, chat...), nil))(t).PromptTokens
	reply := must(load(t, path, Settings{MaxContext: size + 4}).Reply(t.Context(), greedy(12, chat...), nil))(t)
	if len(reply.Tokens) != 12 || reply.Dropped == 0 {
		t.Errorf("got %d tokens after dropping %d messages", len(reply.Tokens), reply.Dropped)
	}
}

func TestOldPicturesMakeWay(t *testing.T) {
	a, chat := load(t, testmodels.Tiny(t, "qwen35"), Settings{MaxContext: 200, VisionTokens: 64}), chatOf(9)
	for i := 1; i < len(chat); i += 2 {
		chat[i].Pictures = []Picture{picture(t, "shapes-square.png")}
	}
	// A picture that cannot fit is not even opened.
	chat[1].Pictures[0].Data = nil
	if reply := must(a.Reply(t.Context(), greedy(2, chat...), nil))(t); reply.Dropped < 12 {
		t.Errorf("dropped %d messages", reply.Dropped)
	}
}

func TestOneMessageBeyondTheContextIsRefused(t *testing.T) {
	a := load(t, testmodels.Tiny(t, "llama"), Settings{MaxContext: 64})
	_, err := a.Reply(t.Context(), greedy(1, append(chatOf(2), user(strings.Repeat("word ", 200)))...), nil)
	if err == nil || !strings.Contains(err.Error(), "the context holds 64") {
		t.Errorf("got %v", err)
	}
}
