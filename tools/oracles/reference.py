"""Runs a model in transformers, in float32, and records what it says."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pictures
import tokenizers
import torch
import transformers
from common import DATA, Json
from draft import Draft
from PIL import Image
from safetensors.torch import load_file

DRAFT_STEPS = 3


class Reference:
    def __init__(self, folder: Path) -> None:
        config: Any = transformers.AutoConfig.from_pretrained(folder)
        self.model: Any = getattr(
            transformers, config.architectures[0]
        ).from_pretrained(folder, dtype=torch.float32, attn_implementation="eager")
        self.words = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
        self.is_qwen = config.model_type.startswith("qwen")
        self.sees = hasattr(config, "vision_config")
        self.rows = torch.empty(0)
        self.modules = list(self.model.modules())
        self.draft = None
        if getattr(config.get_text_config(), "mtp_num_hidden_layers", 0):
            stored = load_file(folder / "model.safetensors").items()
            weights = {k[4:]: v for k, v in stored if k.startswith("mtp.")}
            self.draft = Draft(self.model, weights)
            self.modules += self.draft.layer.modules()
        if self.sees:
            loader: Any = transformers.AutoProcessor
            self.processor = loader.from_pretrained(folder)
            self.processor.image_processor = (
                transformers.AutoImageProcessor.from_pretrained(folder, backend="pil")
            )
            inner = self.model.model
            last = inner.visual.merger if self.is_qwen else inner.connector
            last.register_forward_hook(self.keep_rows)
        else:
            self.processor = transformers.AutoTokenizer.from_pretrained(folder)

    def keep_rows(self, _module: object, _inputs: object, rows: torch.Tensor) -> None:
        self.rows = rows.flatten(0, -2)

    def inputs(self, case: Json) -> Json:
        text, images = case.get("Raw"), case_pictures(case)
        if text is None:
            messages = [self.message(message) for message in case["Messages"]]
            options = {"enable_thinking": case["Think"]} if "Think" in case else {}
            text = self.processor.apply_chat_template(
                messages, add_generation_prompt=True, tokenize=False, **options
            )
        if not images:
            ids = self.words.encode(text, add_special_tokens="Raw" in case).ids
            return {"input_ids": torch.tensor([ids])}
        limit: Json = {}
        if (rows := case.get("VisionTokens")) and self.is_qwen:
            least = self.processor.image_processor.size["shortest_edge"]
            limit = {"size": {"shortest_edge": least, "longest_edge": rows * 32 * 32}}
        elif rows:
            assert rows == self.processor.image_seq_len
            limit = {"do_image_splitting": False}
        return dict(
            self.processor(text=[text], images=[images], return_tensors="pt", **limit)
        )

    def message(self, message: Json) -> Json:
        content = message["Text"]
        if self.sees:
            content = [{"type": "image"} for _ in message.get("Pictures", [])]
            content.append({"type": "text", "text": message["Text"]})
        return {"role": message["Role"], "content": content}

    def generate(
        self, inputs: Json, steps: int, forced: list[int] | None = None
    ) -> torch.Tensor:
        """Each step's log-probabilities, on the greedy path or a forced one."""
        start, options = inputs["input_ids"].shape[1], {}
        if forced:
            options["prefix_allowed_tokens_fn"] = lambda _, ids: [
                forced[len(ids) - start]
            ]
        output = self.model.generate(
            **{"attention_mask": torch.ones_like(inputs["input_ids"])} | inputs,
            **options,
            max_new_tokens=steps,
            do_sample=False,
            output_logits=True,
            return_dict_in_generate=True,
        )
        return torch.cat(output.logits).log_softmax(-1)

    def answer(self, case: Json, steps: int) -> Json:
        inputs = self.inputs(case)
        recorded = top_tens(self.generate(inputs, steps))
        return case | {
            "Text": self.words.decode(tokens_of(recorded)),
            "Prompt": inputs["input_ids"][0].tolist(),
            "Steps": recorded,
        }

    def drafts(self, case: Json) -> Json:
        if not self.draft:
            return {}
        first = case["Steps"][0]["Token"]
        log_probs = self.draft.generate(self.inputs(case), first, DRAFT_STEPS)
        return {"Drafts": top_tens(log_probs)}

    def save_rows(self, case: Json, model: str) -> Json:
        """Store the rows of the latest answer, a sample of them if they are many."""
        if not case_pictures(case):
            return {}
        step = 8 if len(self.rows) > 512 else 1
        name = f"rows/{model}-{case['Name']}.f16"
        (DATA / "rows").mkdir(exist_ok=True)
        self.rows[::step].numpy().astype("<f2").tofile(DATA / name)
        return {"RowsFile": name, "RowStep": step, "RowWidth": self.rows.shape[1]}

    def shift(self, case: Json) -> float:
        """How far the model as it is now moves a recorded top-ten log-probability."""
        tokens = tokens_of(case["Steps"])
        log_probs = self.generate(self.inputs(case), len(tokens), tokens)
        return max(gaps(case["Steps"], log_probs.numpy()))

    def draft_shift(self, case: Json) -> float:
        """The same for the drafts."""
        if not self.draft:
            return 0
        first, tokens = case["Steps"][0]["Token"], tokens_of(case["Drafts"])
        log_probs = self.draft.generate(self.inputs(case), first, len(tokens), tokens)
        return max(gaps(case["Drafts"], log_probs.numpy()))

    @contextmanager
    def rounding_to_f16(self) -> Iterator[None]:
        """Round what enters and leaves every matrix product, which no device exceeds."""
        hooks = []
        for module in self.modules:
            if isinstance(module, torch.nn.Linear):
                hooks += [
                    module.register_forward_pre_hook(lambda _, x: x[0].half().float()),
                    module.register_forward_hook(lambda _, __, y: y.half().float()),
                ]
        yield
        for hook in hooks:
            hook.remove()


def top_tens(log_probs: torch.Tensor) -> list[Json]:
    best = log_probs.topk(10)
    return [
        {
            "Token": ids[0],
            "Top": [
                {"ID": i, "LogProb": round(p, 5)} for i, p in zip(ids, row, strict=True)
            ],
        }
        for ids, row in zip(best.indices.tolist(), best.values.tolist(), strict=True)
    ]


def tokens_of(steps: list[Json]) -> list[int]:
    return [step["Token"] for step in steps]


def case_pictures(case: Json) -> list[Image.Image]:
    messages = case.get("Messages", [])
    return [pictures.load(name) for m in messages for name in m.get("Pictures", [])]


def gaps(
    steps: list[Json], log_probs: np.typing.NDArray[np.floating[Any]]
) -> list[float]:
    return [
        abs(float(row[top["ID"]]) - top["LogProb"])
        for step, row in zip(steps, log_probs, strict=True)
        for top in step["Top"]
    ]
