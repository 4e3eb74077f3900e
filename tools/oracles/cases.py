"""The conversations that are recorded, and the proof that they can show a mistake."""

import copy
import itertools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import tiny
import torch
from common import DATA, Json, write_json
from huggingface_hub import snapshot_download
from pictures import PHOTO
from reference import Reference
from texts import STORY

TINY_STEPS, REAL_STEPS = 12, 24
CLEAR_LEAD = 0.1  # of the best token, so that a right engine takes the same path
STILL = 0.007  # a third of the tests' tolerance: the most that f16 rounding may move
MOVED = 0.2  # ten times the tolerance: the least that a wrong mechanism must move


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
TINY_CASES = {
    "qwen35": [
        *TEXT_CASES,
        ask("thinking", "Why was the road closed?", Think=True),
        ask("picture", "What is in the picture?", WIDE),
        two_turns("two-pictures", [TALL], [WIDE]),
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
    case = copy.deepcopy(case)
    words = " " + " ".join(STORY.split()[number : number + 3])
    if "Raw" in case:
        case["Raw"] += words
    else:
        case["Messages"][-1]["Text"] += words
    return case


def steady_answer(reference: Reference, question: Json) -> Json:
    """Vary a prompt until its answer has no near tie, rut or jitter."""
    for number in range(200):
        case = reference.answer(variant(question, number), TINY_STEPS)
        tops = [step["Top"] for step in case["Steps"]]
        if min(top[0]["LogProb"] - top[1]["LogProb"] for top in tops) < CLEAR_LEAD:
            continue
        if len({top[0]["ID"] for top in tops}) < TINY_STEPS / 2:
            continue
        rows = reference.rows
        with reference.rounding_to_f16():
            jitter = reference.shift(case)
        reference.rows = rows
        if jitter < STILL:
            print(
                f"  {case['Name']}: {len(case['Prompt'])} tokens, jitter {jitter:.4f}"
            )
            return case
    raise RuntimeError(f"no steady answer to {question['Name']}")


def tiny_cases(name: str, reference: Reference) -> list[Json]:
    cases = []
    for question in TINY_CASES[name]:
        case = steady_answer(reference, question)
        cases.append(case | reference.save_rows(case, name))
    return cases


def change_positions(
    change: Callable[[torch.Tensor], torch.Tensor],
) -> Callable[[Any], None]:
    def install(model: Any) -> None:
        rotary = model.model.language_model.rotary_emb
        rotary.register_forward_pre_hook(lambda _, x: (x[0], change(x[1])))

    return install


def misorder_value_heads(model: Any) -> None:
    for layer in model.model.language_model.layers[::2]:
        weight = layer.linear_attn.in_proj_qkv.weight
        heads = weight[512:].view(2, 3, -1)
        weight[512:] = heads.transpose(0, 1).reshape(768, -1)


def unscale_rope(model: Any) -> None:
    model.model.rotary_emb.inv_freq[:] = 5e4 ** -(torch.arange(32) / 32)


MISTAKES = [
    ("qwen35", "picture", "h and w swapped", change_positions(lambda p: p[[0, 2, 1]])),
    ("qwen35", "two-pictures", "h and w ignored", change_positions(lambda p: p[[0, 0, 0]])),
    ("qwen35", "short", "value heads misordered", misorder_value_heads),
    ("llama", "long", "RoPE not scaled", unscale_rope),
]  # fmt: skip


def record_tiny(scratch: Path) -> None:
    for name in TINY_CASES:
        print(name)
        folder = tiny.build(name, scratch)
        cases = tiny_cases(name, Reference(folder))
        write_json(DATA / f"cases/{name}.json", cases)
        for (model, shown_by, mistake, make), case in itertools.product(
            MISTAKES, cases
        ):
            if (model, shown_by) == (name, case["Name"]):
                wrong = Reference(folder)
                make(wrong.model)
                shift = wrong.shift(case)
                print(f"  {mistake}: moves {shift:.2f}")
                assert shift > MOVED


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
