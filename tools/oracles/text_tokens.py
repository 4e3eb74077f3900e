"""Records what the tokenizers and sentencepiece packages make of awkward texts.

Run from anywhere: python tools/oracles/text_tokens.py
"""

import io
import json
import random

import sentencepiece
from common import ROOT, Json, write_json
from huggingface_hub import hf_hub_download
from tokenizers import AddedToken, Regex, Tokenizer, models, normalizers, trainers
from tokenizers.pre_tokenizers import ByteLevel, Digits, Sequence, Split

OUT = ROOT / "engine/tokenizer/testdata"
REAL = {
    "smollm2": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "smolvlm": "HuggingFaceTB/SmolVLM-256M-Instruct",
}
NORMAL, UNKNOWN, CONTROL, USER_DEFINED, BYTE = 1, 2, 3, 4, 6

CONTRACTIONS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?"
SPACES = r"+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
PATTERNS = {
    "llama-bpe": CONTRACTIONS + r"\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]" + SPACES,
    "qwen2": CONTRACTIONS + r"\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]" + SPACES,
    "qwen35": CONTRACTIONS + r"[\p{L}\p{M}]+|\p{N}| ?[^\s\p{L}\p{M}\p{N}]" + SPACES,
}
RULES = ["gpt-2", "smollm", *PATTERNS]
# No merge leads to this word, so only a rule that ignores merges finds it.
WHOLE_WORD = "Ġzyzzyva"

TEXTS = [
    "",
    "The quick brown fox, and a zyzzyva, jumped over the lazy dog.",
    'func main() {\n\tfor i := 0; i < 10; i++ {\n\t\tfmt.Printf("%d\\n", i)\n\t}\n}\n',
    "def f(x):\r\n    if x  >= 1_000:  # why?\r\n        return [x**2,   3]\r\n\r\n",
    '<a href="/p?q=1&r=2">x</a>  {"k": [1.5e-3, null]} /* ===== */ a->b::c',
    "你好，世界！今天是2027年1月2日。𠮷野家　で、カタカナとひらがな。",
    "한국어 문장 \u1112\u1161\u11ab\u1100\u1173\u11af ｶﾞｷﾞ か\u3099 \uf900",
    "🙂 👩\u200d👩\u200d👧\u200d👦👍🏽 🇳🇴 ❤\ufe0f 1\ufe0f\u20e3 ok😀😀ok",
    "cafe\u0301 caf\u00e9 A\u030a \u212b a\u0323\u0307 a\u0307\u0323 \u0301x 1\u0301 .\u0301",
    "नमस्ते दुनिया, क़लम สวัสดีครับ مَرْحَبًا שָׁלוֹם Việt Nam Привет",
    "Za"
    + "\u0301\u0316\u0323\u0308" * 12
    + "lgo\u034f\u0301 e\u0301 \u1112\u1161\u11ab",
    "marks after Unicode 9: a\u1ac6\u0316 a\u1df9\u0301 \U00011935\U00011930",
    "I'm, you'RE, he'S, it'\u017fo, we'll've, they'D, don't, 'tis ''s l'été it’s",
    "1 12 123 1234 12345  6\n\n7. x86_64 3.14159 ١٢٣٤ ½ ² Ⅻ １２３４",
    " a  b   c\t\td \t e\n\n\n f \n \n  g\r\r\nh!\n\n?\r\n   ",
    "a\u00a0b\u2003\u2003c\u3000d\u0085e\u2028f\u200bg\ufeffh\u180ei\x0b\x0cj\x1c\x1fk",
    "\x00\x01a\x04b\x7f\x1b[0m \u00ad \ufffd \ufdd0\ufdd1 \ue000 \U0010ffff",
    "a" * 70 + " " * 40 + "ab" * 30 + "=" * 50 + "\n" * 20,
    "<|im_start|>user\n Hi <|im_end|><|im_end|>\n<|im_<think>x</think> <think>y<image>",
]


def shuffled_texts(count: int) -> list[str]:
    """Scraps of the texts above, joined at random."""
    dice = random.Random(1)

    def scrap() -> str:
        text = dice.choice(TEXTS[1:])
        return text[dice.randrange(len(text)) :][: dice.randrange(1, 6)]

    return ["".join(scrap() for _ in range(12)) for _ in range(count)]


def set_rule(tokenizer: Tokenizer, rule: str) -> None:
    """Split and normalise as the tokenizer.json of that family does."""
    if rule in PATTERNS:
        words = Split(Regex(PATTERNS[rule]), "isolated")
        stages = [words, ByteLevel(add_prefix_space=False, use_regex=False)]
    else:
        digits = [Digits(individual_digits=True)] if rule == "smollm" else []
        stages = [*digits, ByteLevel(add_prefix_space=False)]
    tokenizer.pre_tokenizer = Sequence(stages)
    tokenizer.normalizer = normalizers.Sequence(
        [normalizers.NFC()] if "qwen" in rule else []
    )
    tokenizer.model.ignore_merges = rule == "llama-bpe"


def byte_level(texts: list[str]) -> tuple[Tokenizer, Json]:
    """Train without a cut into words, so that merges cross every wrong cut and miss it."""
    learner = Tokenizer(models.BPE())
    learner.pre_tokenizer = ByteLevel(add_prefix_space=False, use_regex=False)
    trainer = trainers.BpeTrainer(
        vocab_size=1500,
        initial_alphabet=ByteLevel.alphabet(),
        max_token_length=7,
        show_progress=False,
    )
    learner.train_from_iterator(texts + TEXTS * 4, trainer)
    model = json.loads(learner.to_str())["model"]
    vocabulary = model["vocab"] | {WHOLE_WORD: len(model["vocab"])}
    tokenizer = Tokenizer(models.BPE(vocabulary, [tuple(m) for m in model["merges"]]))
    control, user_defined = (
        ["<|im_start|>", "<|im_end|>"],
        ["<think>", "</think>", "<think>y"],
    )
    tokenizer.add_special_tokens(control)
    tokenizer.add_tokens(
        [AddedToken(token, normalized=False) for token in user_defined]
    )
    return tokenizer, {
        "tokens": sorted(vocabulary, key=vocabulary.get) + control + user_defined,
        "types": [NORMAL] * len(vocabulary) + [CONTROL] * 2 + [USER_DEFINED] * 3,
        "merges": [" ".join(pair) for pair in model["merges"]],
    }


def sentence_piece(
    texts: list[str],
) -> tuple[sentencepiece.SentencePieceProcessor, Json]:
    """Train with Llama 2's options."""
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(texts),
        model_writer=model,
        model_type="bpe",
        vocab_size=900,
        byte_fallback=True,
        character_coverage=0.98,
        normalization_rule_name="identity",
        remove_extra_whitespaces=False,
        allow_whitespace_only_pieces=True,
        minloglevel=2,
    )
    pieces = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())
    ids = range(pieces.vocab_size())
    return pieces, {
        "tokens": [pieces.id_to_piece(i) for i in ids],
        "types": [UNKNOWN, CONTROL, CONTROL]
        + [BYTE if pieces.is_byte(i) else NORMAL for i in ids[3:]],
        "scores": [pieces.get_score(i) for i in ids],
    }


def record() -> None:
    texts = TEXTS + shuffled_texts(60)
    expected: Json = {"texts": texts}
    for name, repo in REAL.items():
        real = Tokenizer.from_file(hf_hub_download(repo, "tokenizer.json"))
        expected[name] = [real.encode(text).ids for text in texts]
    tokenizer, vocabulary = byte_level(texts)
    write_json(OUT / "byte-level.json", vocabulary)
    for rule in RULES:
        set_rule(tokenizer, rule)
        expected[rule] = [tokenizer.encode(text).ids for text in texts]
    pieces, vocabulary = sentence_piece(texts)
    write_json(OUT / "sentencepiece.json", vocabulary)
    expected["sentencepiece"] = [pieces.encode(text) for text in texts]
    write_json(OUT / "expected.json", expected)


if __name__ == "__main__":
    record()
