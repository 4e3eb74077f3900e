package store

import (
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestSearchFindsWordsInAnyScriptAndCase(t *testing.T) {
	s := open(t, t.TempDir())
	chatOf(s, "zh", user("我想运行一个本地模型"))
	chatOf(s, "fr", user("Un ÉTÉ à Paris"))
	chatOf(s, "code", user(`if a[0] == "x" AND 100% -> C++`))
	chat, _ := chatOf(s, "Holiday", user("an old branch"))
	got(s.Append(chat, 0, user("a new one")))
	for query, want := range map[string]string{
		"模": "zh", "模型": "zh", "本地模型": "zh", "模型　运行一": "zh", "型模": "", "été": "fr", "À": "fr", "aris ét": "fr",
		"a[0]": "code", `"x"`: "code", `"`: "code", "%": "code", "_": "", "*": "", "?": "", "c++": "code", "AND": "code",
		"paris OR 模型": "", "text:paris": "", "holi": "Holiday", "old": "Holiday", "\xff": "Holiday code fr zh",
	} {
		var titles []string
		for _, m := range got(s.Search(query)) {
			titles = append(titles, m.Title)
		}
		same(t, query, strings.Join(titles, " "), want)
	}
	must(t, s.Select(chat, got(s.Search("old"))[0].Message))
	same(t, "the branch found", texts(s, chat), []string{"an old branch"})
}

func TestEveryCharacterOfAQueryIsText(t *testing.T) {
	s := open(t, t.TempDir())
	letters := rapid.RuneFrom([]rune(`aÉ模😀"'*?[]^-%_\():+.`))
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.SliceOfN(letters, 1, 8).Draw(t, "text")
		from := rapid.IntRange(0, len(text)-1).Draw(t, "from")
		part := string(text[from:rapid.IntRange(from+1, len(text)).Draw(t, "to")])
		chat, _ := chatOf(s, "", user(string(text)))
		for _, query := range []string{part, rapid.StringOfN(letters, 1, 4, -1).Draw(t, "query")} {
			found := got(s.Search(strings.ToLower(query)))
			if (len(found) > 0 && found[0].ID == chat) != strings.Contains(string(text), query) {
				t.Fatalf("%q found %+v", query, found)
			}
		}
	})
}
