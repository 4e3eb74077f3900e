package main

import (
	"go/parser"
	"go/token"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func within(pkg string, roots ...string) bool {
	return slices.ContainsFunc(roots, func(root string) bool { return pkg == root || strings.HasPrefix(pkg, root+"/") })
}

// brokenRule returns the rule that forbids a package to import another, if any does.
func brokenRule(from, to string, test bool) string {
	switch {
	case within(to, "fyne.io") && !within(from, "arclight/ui"):
		return "only ui imports Fyne"
	case within(to, "arclight/ui") && from != "arclight" && !within(from, "arclight/ui"):
		return "only main imports ui"
	case within(to, "arclight/engine", "arclight/vision", "arclight/sycl") && from == "arclight/app/library":
		return "the engine's tests import library, so it imports no engine"
	case test:
		return ""
	case within(to, "arclight/engine", "arclight/vision", "arclight/sycl") && within(from, "arclight/ui"):
		return "ui reaches the engine through app"
	case within(to, "arclight/app") && within(from, "arclight/engine", "arclight/vision", "arclight/sycl"):
		return "nothing below app imports it"
	case within(to, "arclight/sycl") && !within(from, "arclight/app", "arclight/sycl"),
		within(to, "arclight/engine/cpu") && !within(from, "arclight/app", "arclight/engine/cpu"):
		return "only app knows the devices"
	}
	return ""
}

// Files are parsed one by one, so that the rules hold under every build tag.
func TestImportsPointOneWay(t *testing.T) {
	imports := 0
	err := filepath.WalkDir(".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && slices.Contains([]string{".git", "build", "tools"}, name):
			return filepath.SkipDir
		case filepath.Ext(name) != ".go":
			return nil
		}
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, parser.ImportsOnly)
		if err != nil {
			return err
		}
		from := path.Join("arclight", filepath.ToSlash(filepath.Dir(name)))
		for _, spec := range file.Imports {
			imports++
			if rule := brokenRule(from, strings.Trim(spec.Path.Value, `"`), strings.HasSuffix(name, "_test.go")); rule != "" {
				t.Errorf("%s imports %s, but %s", name, spec.Path.Value, rule)
			}
		}
		return nil
	})
	if err != nil || imports == 0 {
		t.Fatalf("saw %d imports: %v", imports, err)
	}
}
