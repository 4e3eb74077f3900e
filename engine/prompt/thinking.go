package prompt

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// Thinking is what a template lets a chat choose about reasoning.
type Thinking struct {
	// Switchable says that reasoning can be turned on and off, and Default whether it is on unless asked.
	Switchable, Default bool
	// Efforts lists the levels of effort, the lowest first. Most models have none.
	Efforts []string
	// DefaultEffort is the one that applies unless asked.
	DefaultEffort string
}

// effortNames are the levels that makers use, the lowest first.
var effortNames = []string{"minimal", "low", "medium", "high", "xhigh", "max"}

// Thinking finds out by trying the template.
func (t *Template) Thinking() (offer Thinking) {
	probe := []Message{{Role: "user", Text: "Hello"}}
	usual, err := t.Render(probe, nil)
	if err != nil {
		return offer
	}
	offer.Switchable, offer.Default = t.switchable, usual.Reasons

	render := func(effort string) (string, error) {
		variables := t.variables(probe, new(true))
		if delete(variables, effortVariable); effort != "" {
			variables[effortVariable] = effort
		}
		return t.execute(variables, true)
	}
	unasked, _ := render("")
	seen := map[string]bool{}
	// Of two names for one prompt the higher stays, as templates map the names they lack upwards.
	for _, level := range slices.Backward(t.namedEfforts) {
		if text, err := render(level); err == nil && !seen[text] {
			seen[text], offer.Efforts = true, slices.Insert(offer.Efforts, 0, level)
			if text == unasked {
				offer.DefaultEffort = level
			}
		}
	}
	if len(offer.Efforts) < 2 {
		offer.Efforts, offer.DefaultEffort = nil, ""
	}
	return offer
}

const effortVariable = "reasoning_effort"

// namedEfforts lists the levels that a template's source has as strings.
func namedEfforts(source string) (levels []string) {
	for _, level := range effortNames {
		if strings.Contains(source, effortVariable) && regexp.MustCompile(`['"]`+level+`['"]`).MatchString(source) {
			levels = append(levels, level)
		}
	}
	return levels
}

// WithEffort returns the template set to a level of effort, or with "" to its default.
// A model without levels ignores the level, so that a chat can move from one model to another.
func (t *Template) WithEffort(level string) (*Template, error) {
	if level == "" {
		return t, nil
	}
	levels := t.Thinking().Efforts
	if len(levels) == 0 {
		return t, nil
	}
	if !slices.Contains(levels, level) {
		return nil, fmt.Errorf("the model has no thinking effort %q; choose one of %s", level, strings.Join(levels, ", "))
	}
	set := *t
	set.effort = level
	return &set, nil
}
