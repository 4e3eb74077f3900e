package app

import (
	"strings"
	"testing"

	"arclight/internal/testmodels"
)

func TestTinyModelsOnSYCL(t *testing.T) { checkCard(t, "sycl") }

func TestSmolVLMAnswersOnSYCL(t *testing.T) {
	c := testmodels.Cases(t, "smolvlm")[0]
	a := load(t, testmodels.SmolVLM(t), Settings{Device: "sycl", VisionTokens: 64})
	reply := must(a.Reply(t.Context(), greedy(len(c.Steps), request(t, c).Messages...), nil))(t)
	if want := strings.TrimSpace(c.Text); reply.Text != want || reply.Device != "sycl" {
		t.Errorf("got %q on %s, want %q", reply.Text, reply.Device, want)
	}
}
