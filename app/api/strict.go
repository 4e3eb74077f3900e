package api

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"
)

// The library reads a schema again at each level, and follows every path through its references, of which a few lines
// can make billions. It cannot be stopped, so its work is counted first.
const (
	maxStrictBytes = 1 << 20
	maxSchemaDepth = 64
	maxSchemaSteps = 200_000
)

// strictSchema is what a strict tool's arguments must meet.
type strictSchema struct {
	*jsonschema.Resolved
	root any
	// refers and nestsID note what was seen within it.
	refers, nestsID bool
	steps           int
}

func newStrictSchema(text []byte) (s *strictSchema, err error) {
	s = &strictSchema{}
	if err := json.Unmarshal(text, &s.root); err != nil {
		return nil, err
	}
	if err := s.survey(s.root, 0); err != nil {
		return nil, err
	}
	var schema jsonschema.Schema
	if err := json.Unmarshal(text, &schema); err != nil {
		return nil, err
	}
	// Without a loader it follows no reference out of the schema.
	s.Resolved, err = schema.Resolve(nil)
	return s, err
}

// survey refuses what count could not follow.
func (s *strictSchema) survey(node any, depth int) error {
	object, _ := node.(map[string]any)
	path, refers := object["$ref"].(string)
	_, dynamic := object["$dynamicRef"].(string)
	_, named := object["$id"].(string)
	switch s.refers, s.nestsID = s.refers || refers, s.nestsID || named && depth > 0; {
	case depth > maxSchemaDepth:
		return fmt.Errorf("it is over %d levels deep", maxSchemaDepth)
	case dynamic || refers && path != "#" && !strings.HasPrefix(path, "#/") || s.refers && s.nestsID:
		return errors.New("its references are not all paths from its root, such as #/$defs/name")
	}
	for _, child := range children(node) {
		if err := s.survey(child, depth+1); err != nil {
			return err
		}
	}
	return nil
}

// children are an object's values or an array's items.
func children(node any) []any {
	items, _ := node.([]any)
	object, _ := node.(map[string]any)
	for _, value := range object {
		items = append(items, value)
	}
	return items
}

func (s *strictSchema) affords(arguments any) bool {
	s.steps = 0
	s.count(s.root, arguments)
	return s.steps <= maxSchemaSteps
}

// count applies to a value every schema that checking might, given one or a list of them.
func (s *strictSchema) count(schema, value any) {
	if s.steps++; s.steps > maxSchemaSteps {
		return
	}
	list, _ := schema.([]any)
	for _, one := range list {
		s.count(one, value)
	}
	keywords, _ := schema.(map[string]any)
	for keyword, content := range keywords {
		switch keyword {
		case "$ref":
			s.count(s.target(content), value)
		case "allOf", "anyOf", "oneOf", "not", "if", "then", "else":
			s.count(content, value)
		case "dependentSchemas", "dependencies":
			s.count(children(content), value)
		case "properties":
			properties, _ := content.(map[string]any)
			members, _ := value.(map[string]any)
			for name, member := range members {
				s.count(properties[name], member)
			}
		case "patternProperties":
			content = children(content)
			fallthrough
		case "additionalProperties", "unevaluatedProperties", "propertyNames", "items", "prefixItems", "additionalItems", "unevaluatedItems", "contains":
			for _, child := range children(value) {
				s.count(content, child)
			}
		case "enum", "required":
			choices, _ := content.([]any)
			s.steps += len(choices) / 16 // each is only compared
		}
	}
}

var pointerEscapes = strings.NewReplacer("~1", "/", "~0", "~")

// target follows a JSON pointer.
func (s *strictSchema) target(reference any) any {
	path, _ := reference.(string)
	path, _ = url.PathUnescape(path) // Resolve has refused a bad one
	node := s.root
	for _, step := range strings.Split(path, "/")[1:] {
		object, _ := node.(map[string]any)
		items, _ := node.([]any)
		node = object[pointerEscapes.Replace(step)]
		if i, err := strconv.Atoi(step); err == nil && 0 <= i && i < len(items) {
			node = items[i]
		}
	}
	return node
}
