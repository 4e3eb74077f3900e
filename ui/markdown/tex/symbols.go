package tex

import (
	"slices"
	"strings"
	"sync"
)

// class decides the space around a symbol.
type class uint8

const (
	ordinary class = iota
	operator
	binary
	relation
	opening
	closing
	punctuation
)

// spellings alternates commands and their characters.
var spellings = [...]string{
	ordinary: `alpha α beta β gamma γ delta δ epsilon ϵ varepsilon ε zeta ζ eta η theta θ vartheta ϑ iota ι kappa κ
		lambda λ mu μ nu ν xi ξ omicron ο pi π varpi ϖ rho ρ varrho ϱ sigma σ varsigma ς tau τ upsilon υ phi ϕ varphi φ
		chi χ psi ψ omega ω Gamma Γ Delta Δ Theta Θ Lambda Λ Xi Ξ Pi Π Sigma Σ Upsilon Υ Phi Φ Psi Ψ Omega Ω
		infty ∞ partial ∂ nabla ∇ forall ∀ exists ∃ nexists ∄ neg ¬ lnot ¬ emptyset ∅ varnothing ∅ hbar ℏ ell ℓ Re ℜ Im ℑ
		aleph ℵ angle ∠ triangle △ square □ Box □ blacksquare ■ degree ° prime ′ top ⊤ bot ⊥ dagger † checkmark ✓
		dots … ldots … dotsc … cdots ⋯ dotsb ⋯ vdots ⋮ ddots ⋱ vert | Vert ‖ | ‖ backslash \ imath ı
		% % $ $ & & # # _ _`,
	operator: `sum ∑ prod ∏ coprod ∐ int ∫ iint ∬ iiint ∭ oint ∮ bigcup ⋃ bigcap ⋂ bigoplus ⨁ bigotimes ⨂ bigvee ⋁ bigwedge ⋀`,
	binary: `times × cdot ⋅ div ÷ pm ± mp ∓ ast ∗ star ⋆ circ ∘ bullet ∙ oplus ⊕ ominus ⊖ otimes ⊗ odot ⊙ cup ∪ cap ∩
		setminus ∖ wedge ∧ land ∧ vee ∨ lor ∨ + + − −`,
	relation: `le ≤ leq ≤ leqslant ⩽ ge ≥ geq ≥ geqslant ⩾ ne ≠ neq ≠ lt < gt > ll ≪ gg ≫ approx ≈ equiv ≡ sim ∼ simeq ≃
		cong ≅ propto ∝ in ∈ notin ∉ ni ∋ subset ⊂ subseteq ⊆ subsetneq ⊊ supset ⊃ supseteq ⊇ mid ∣ nmid ∤ parallel ∥ perp ⟂
		prec ≺ succ ≻ preceq ⪯ succeq ⪰ lesssim ≲ gtrsim ≳ vdash ⊢ models ⊨ triangleq ≜ coloneqq ≔ doteq ≐
		to → rightarrow → gets ← leftarrow ← leftrightarrow ↔ Rightarrow ⇒ Leftarrow ⇐ Leftrightarrow ⇔ implies ⟹
		impliedby ⟸ iff ⟺ longrightarrow ⟶ longleftarrow ⟵ Longrightarrow ⟹ Longleftrightarrow ⟺ mapsto ↦
		uparrow ↑ downarrow ↓ hookrightarrow ↪ rightleftharpoons ⇌ therefore ∴ because ∵ = = : :`,
	opening:     `{ { lbrace { lbrack [ langle ⟨ lfloor ⌊ lceil ⌈ lvert | lVert ‖ ( (`,
	closing:     `} } rbrace } rbrack ] rangle ⟩ rfloor ⌋ rceil ⌉ rvert | rVert ‖ ) )`,
	punctuation: `, , ; ; colon :`,
}

type symbol struct {
	char  rune
	class class
}

// symbols finds a symbol by its command, with the backslash, or by its character.
var symbols = sync.OnceValue(func() map[string]symbol {
	table := map[string]symbol{"-": {'−', binary}, "*": {'∗', binary}, "'": {'′', ordinary}}
	for c, list := range spellings {
		for pair := range slices.Chunk(strings.Fields(list), 2) {
			s := symbol{[]rune(pair[1])[0], class(c)}
			table[`\`+pair[0]] = s
			if _, taken := table[pair[1]]; !taken {
				table[pair[1]] = s
			}
		}
	}
	return table
})

const (
	functions = " sin cos tan cot sec csc arcsin arccos arctan sinh cosh tanh coth log ln lg exp dim ker deg arg hom "
	// limited are the functions whose scripts go underneath.
	limited = " lim limsup liminf max min sup inf det gcd Pr argmax argmin "
	// equations is the alignment of equations that meet at a relation.
	equations = "rl"
)

var spaces = map[string]float32{
	`\,`: 0.17, `\:`: 0.22, `\;`: 0.28, `\!`: -0.17, `\ `: 0.25, "~": 0.25, `\quad`: 1, `\qquad`: 2,
	`\hline`: 0, `\nonumber`: 0, `\notag`: 0,
}

var accents = map[string]rune{
	`\hat`: 'ˆ', `\widehat`: 'ˆ', `\tilde`: '˜', `\widetilde`: '˜', `\dot`: '˙', `\ddot`: '¨', `\check`: 'ˇ',
	`\vec`: '→', `\overrightarrow`: '→',
}

var reaches = map[string]float32{`\big`: 0.6, `\Big`: 0.9, `\bigg`: 1.2, `\Bigg`: 1.5}

type environment struct {
	left, right rune
	align       string
}

var environments = map[string]environment{
	"matrix": {align: "c"}, "smallmatrix": {align: "c"}, "array": {align: "c"},
	"pmatrix": {'(', ')', "c"}, "bmatrix": {'[', ']', "c"}, "Bmatrix": {'{', '}', "c"},
	"vmatrix": {'|', '|', "c"}, "Vmatrix": {'‖', '‖', "c"}, "cases": {'{', 0, "l"},
	"align": {}, "aligned": {}, "split": {}, "gather": {}, "gathered": {}, "equation": {}, "multline": {},
}

// alphabet is where Unicode's mathematical capitals, small letters, small Greek letters and digits of one kind begin.
// The zero value is italic, the default.
type alphabet struct {
	upper, lower, greek, digits rune
}

var (
	italic = alphabet{'𝐴', '𝑎', '𝛼', '0'}
	roman  = alphabet{'A', 'a', 'α', '0'}
	bold   = alphabet{'𝐀', '𝐚', '𝛂', '𝟎'}
	script = alphabet{'𝒜', '𝒶', '𝛼', '0'}
)

var alphabets = map[string]alphabet{
	`\mathrm`: roman, `\operatorname`: roman, `\mathit`: italic, `\mathbf`: bold, `\mathcal`: script, `\mathscr`: script,
	`\boldsymbol`: {'𝑨', '𝒂', '𝜶', '𝟎'}, `\bm`: {'𝑨', '𝒂', '𝜶', '𝟎'}, `\mathbb`: {'𝔸', '𝕒', 'α', '𝟘'},
	`\mathfrak`: {'𝔄', '𝔞', 'α', '0'}, `\mathsf`: {'𝖠', '𝖺', 'α', '𝟢'}, `\mathtt`: {'𝙰', '𝚊', 'α', '𝟶'},
}

var texts = map[string]alphabet{
	`\text`: roman, `\textrm`: roman, `\mbox`: roman, `\textbf`: bold, `\textit`: italic, `\texttt`: {'𝙰', '𝚊', 'α', '𝟶'},
}

// strays are the letters that Unicode had before its mathematical alphabets, which have holes in their places.
var strays = map[rune]rune{
	0x1d455: 'ℎ', 0x1d49d: 'ℬ', 0x1d4a0: 'ℰ', 0x1d4a1: 'ℱ', 0x1d4a3: 'ℋ', 0x1d4a4: 'ℐ', 0x1d4a7: 'ℒ', 0x1d4a8: 'ℳ',
	0x1d4ad: 'ℛ', 0x1d4ba: 'ℯ', 0x1d4bc: 'ℊ', 0x1d4c4: 'ℴ', 0x1d506: 'ℭ', 0x1d50b: 'ℌ', 0x1d50c: 'ℑ', 0x1d515: 'ℜ',
	0x1d51d: 'ℨ', 0x1d53a: 'ℂ', 0x1d53f: 'ℍ', 0x1d545: 'ℕ', 0x1d547: 'ℙ', 0x1d548: 'ℚ', 0x1d549: 'ℝ', 0x1d551: 'ℤ',
}

func (a alphabet) letter(r rune) rune {
	if a == (alphabet{}) {
		a = italic
	}
	switch {
	case 'A' <= r && r <= 'Z':
		r += a.upper - 'A'
	case 'a' <= r && r <= 'z':
		r += a.lower - 'a'
	case 'α' <= r && r <= 'ω':
		r += a.greek - 'α'
	case '0' <= r && r <= '9':
		r += a.digits - '0'
	}
	if stray, moved := strays[r]; moved {
		return stray
	}
	return r
}
