"""The conversations that are recorded, chosen so that rounding cannot move them."""

import copy
import json
from pathlib import Path

import mistakes
import ties
import tiny
from common import DATA, Json, write_json
from huggingface_hub import snapshot_download
from pictures import PHOTO
from reference import Reference, tokens_of
from texts import STORY

TINY_STEPS, REAL_STEPS = 12, 24
CLEAR_LEAD = 0.1  # of the best token, so that a right engine takes the same path
DRAFTING_LEAD = 0.05  # where the drafts must lead too: still over twice the tolerance
STILL = 0.007  # a third of the tests' tolerance: the most that f16 rounding may move
# A near tie is within three times what rounding moves a score, relative to its size.
# After that margin: the most that flipping them all may move an answer, and f16 rounding.
F16_TIES, EIGHT_BIT_TIES = (0.001, 0.015, STILL), (0.03, 0.03, 0.03)
# A long prompt has dozens in its indexers, of which rounding flips few.
MANY_TIES = 0.001, 0.02, 0.015
# On tensor cores, a picture's rows move by 0.0006.
PICTURE_TIES = 0.002, 0.015, STILL


def turn(role: str, text: str, *pictures: str) -> Json:
    return {"Role": role, "Text": text} | ({"Pictures": pictures} if pictures else {})


def ask(name: str, text: str, *pictures: str, **fields: object) -> Json:
    return {"Name": name, "Messages": [turn("user", text, *pictures)], **fields}


def two_turns(name: str, first: list[str], second: list[str], **fields: object) -> Json:
    messages = [
        turn("system", "You answer in a few words."),
        turn("user", "What crossed the bridge first?", *first),
        turn("assistant", "The doctor did."),
        turn("user", "And what came after?", *second),
    ]
    return {"Name": name, "Messages": messages, **fields}


WIDE, TALL = "shapes-wide.png", "shapes-tall.png"
ODD, SQUARE = "shapes-odd.png", "shapes-square.png"
TEXT_CASES = [
    ask("short", "How many steps are there?"),
    ask("long", STORY + "\nWho built the bridge?"),
    two_turns("turns", [], []),
    {"Name": "raw", "Raw": "The river rose over the"},
]
SHORT_CASES = [case for case in TEXT_CASES if case["Name"] != "long"]
PICTURE_CASES = [
    ask("picture", "What is in the picture?", WIDE),
    two_turns("two-pictures", [TALL], [WIDE]),
]
TINY_CASES = {
    "qwen35": [
        *TEXT_CASES,
        ask("thinking", "Why was the road closed?", Think=True),
        *PICTURE_CASES,
        ask("resized", "What is in the picture?", ODD, Resized=True),
        ask("fewer-rows", "Compare them.", ODD, TALL, Resized=True, VisionTokens=70),
    ],
    "qwen3": [*TEXT_CASES, ask("not-thinking", "Who is late?", Think=False)],
    "llama": TEXT_CASES,
    "idefics3": [
        *TEXT_CASES,
        ask("picture", "What is in the picture?", WIDE, Resized=True),
        two_turns("two-pictures", [TALL], [SQUARE], Resized=True),
        ask("one-tile", "Compare them.", ODD, TALL, Resized=True, VisionTokens=9),
    ],
    "idefics3-untiled": [
        ask("picture", "What is in the picture?", SQUARE),
        two_turns("two-pictures", [SQUARE], [WIDE], Resized=True),
    ],
    "qwen4exp": [
        *SHORT_CASES,
        # Varied at its start, so that each try has other near ties all the way through.
        ask("long", "{}\n" + STORY + "\nWho built the bridge?", Ties=MANY_TIES),
        *PICTURE_CASES,
        # The prompt ends at each place in an indexer's block.
        *(ask(f"remainder-{n}", "{}\n" + STORY[:120], Remainder=n) for n in range(4)),
        {
            "Name": "end-of-text",
            "Raw": "At dusk<|endoftext|><|endoftext|>{}<|endoftext|>A",
        },
    ],
    "qwen35moe": [
        *TEXT_CASES,
        *(case | {"Ties": PICTURE_TIES} for case in PICTURE_CASES),
    ],
    "qwen3moe": TEXT_CASES,
    tiny.MIXED: [case | {"Ties": EIGHT_BIT_TIES} for case in SHORT_CASES],
}

READ = "What does the text say?"
ONE_TILE: Json = {"VisionTokens": 64, "Resized": True}
REAL_CASES = {
    "smollm2": [
        ask("chat", "What is the capital of France, and what is it known for?"),
        {"Name": "raw", "Raw": "The three primary colours are"},
        ask(
            "long",
            STORY + "\nHere it is again.\n\n" + STORY + "\nWho built the bridge?",
        ),
    ],
    "smolvlm": [
        ask("sign", READ, "sign.png", **ONE_TILE),
        ask("sign-wide", READ, "sign-wide.png", **ONE_TILE),
        ask("photo", "Describe the picture.", PHOTO, **ONE_TILE),
        ask("sign-tiled", READ, "sign.png", Resized=True),
    ],
}
REPOSITORIES = {
    "smollm2": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "smolvlm": "HuggingFaceTB/SmolVLM-256M-Instruct",
}


def variant(case: Json, number: int) -> Json:
    """Add some of the story's words: in place of "{}", or at the end."""
    case, story = copy.deepcopy(case), STORY.split()
    more, start = divmod(number, len(story))
    words = " " + " ".join(story[start : start + 3 + more])
    holder, key = (case, "Raw") if "Raw" in case else (case["Messages"][-1], "Text")
    text = holder[key]
    holder[key] = text.replace("{}", words) if "{}" in text else text + words
    return case


def is_clear(steps: list[Json], lead: float) -> bool:
    tops = [step["Top"] for step in steps]
    return all(top[0]["LogProb"] - top[1]["LogProb"] >= lead for top in tops)


def holds_still(
    reference: Reference, case: Json, margin: float, flipped: float, rounded: float
) -> bool:
    def within(limit: float) -> bool:
        return reference.shift(case) < limit and reference.draft_shift(case) < limit

    with ties.flipped(reference.modules, margin):
        if not within(flipped):
            return False
    with reference.rounding_to_f16():
        return within(rounded)


def steady_answer(reference: Reference, question: Json) -> Json:
    """Vary a prompt until its answer has no near tie, rut or jitter."""
    question = dict(question)
    lead = DRAFTING_LEAD if reference.draft else CLEAR_LEAD
    remainder = question.pop("Remainder", None)
    near_ties = question.pop("Ties", F16_TIES)
    for number in range(3000):
        case = variant(question, number)
        if remainder not in (None, reference.inputs(case)["input_ids"].shape[1] % 4):
            continue
        case = reference.answer(case, TINY_STEPS)
        rows, tokens = reference.rows, tokens_of(case["Steps"])
        if len(tokens) < TINY_STEPS or len(set(tokens)) < TINY_STEPS / 2:
            continue
        if not is_clear(case["Steps"], lead):
            continue
        case |= reference.drafts(case)
        if is_clear(case.get("Drafts", []), lead) and holds_still(
            reference, case, *near_ties
        ):
            reference.rows = rows
            print(f"  {case['Name']}: {len(case['Prompt'])} tokens, variant {number}")
            return case
    raise RuntimeError(f"no steady answer to {question['Name']}")


def tiny_cases(name: str, reference: Reference) -> list[Json]:
    cases = []
    for question in TINY_CASES[name]:
        case = steady_answer(reference, question)
        cases.append(case | reference.save_rows(case, name))
    return cases


def record_tiny(scratch: Path) -> None:
    for name in tiny.MODELS:
        record_model(name, scratch)


def record_model(name: str, scratch: Path) -> None:
    print(name)
    folder = tiny.build(name, scratch)
    cases = tiny_cases(name, Reference(folder))
    write_json(DATA / f"cases/{name}.json", cases)
    mistakes.check(name, folder, cases)


def recorded(name: str) -> list[Json]:
    found: list[Json] = json.loads((DATA / f"cases/{name}.json").read_text())
    return found


def download(name: str) -> Path:
    patterns = ["*.json", "*.txt", "model.safetensors"]
    return Path(snapshot_download(REPOSITORIES[name], allow_patterns=patterns))


def record_real() -> None:
    for name, questions in REAL_CASES.items():
        reference, cases = Reference(download(name)), []
        for question in questions:
            case = reference.answer(question, REAL_STEPS)
            print(
                f"{name} {case['Name']}: {len(case['Prompt'])} tokens, {case['Text']!r}"
            )
            cases.append(case | reference.save_rows(case, name))
        write_json(DATA / f"cases/{name}.json", cases)
