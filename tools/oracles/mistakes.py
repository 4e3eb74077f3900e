"""The proof that the recorded cases can show a mistake: each of these must move one."""

from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any
from unittest import mock

import torch
from common import Json
from reference import Reference
from transformers.models.qwen4_exp import modeling_qwen4_exp as flash_next

MOVED = 0.2  # ten times the tests' tolerance

# A mistake changes a model. What it changes beyond that, the stack undoes.
Mistake = Callable[[Any, ExitStack], None]


def each(suffix: str, change: Callable[[Any], object]) -> Mistake:
    """Change the modules whose names end in suffix."""

    def make(model: Any, _: ExitStack) -> None:
        for name, module in model.named_modules():
            if name.endswith(suffix):
                change(module)

    return make


def setting(suffix: str, name: str, value: object) -> Mistake:
    return each(suffix, lambda module: setattr(module, name, value))


def zeroed(suffix: str) -> Mistake:
    return each(suffix, lambda module: module.weight.zero_())


def positions(axes: list[int]) -> Mistake:
    def pick(_: object, inputs: Any) -> Any:
        return inputs[0], inputs[1][axes]

    return each(
        "language_model.rotary_emb", lambda m: m.register_forward_pre_hook(pick)
    )


def misorder_value_heads(projection: Any) -> None:
    heads = projection.weight[512:].view(2, 3, -1)
    projection.weight[512:] = heads.transpose(0, 1).reshape(768, -1)


def unscale_rope(rotary: Any) -> None:
    rotary.inv_freq[:] = 5e4 ** -(torch.arange(32) / 32)


def unturn_indexer(indexer: Any) -> None:
    def unturned(_: object, inputs: Any, named: Json) -> Any:
        cos, sin = named["position_embeddings"]
        return inputs, named | {"position_embeddings": (cos * 0 + 1, sin * 0)}

    indexer.register_forward_pre_hook(unturned, with_kwargs=True)


def favour_newest_block(_: Any, stack: ExitStack) -> None:
    def select(scores: torch.Tensor, count: int) -> Any:
        newest = (scores.isfinite().sum(-1, keepdim=True) - 1).clamp_min(0)
        return original(
            scores.scatter(-1, newest, scores.gather(-1, newest) + 1e6), count
        )

    original = flash_next.select_topk_indices
    stack.enter_context(mock.patch.object(flash_next, "select_topk_indices", select))


def ignore_end_of_text(n_grams: Any) -> None:
    n_grams._shift_right_ignore_eos = lambda ids, shift, **_: ids.roll(shift, 1)


def hash_pictures_as_end_of_text(n_grams: Any) -> None:
    def replace(_: object, inputs: Any) -> Any:
        end = n_grams.eos_token_id
        return inputs[0].where(inputs[0] != end + 5, end), *inputs[1:]

    n_grams.register_forward_pre_hook(replace)


def skip_renormalising(router: Any) -> None:
    def reweigh(_: object, __: object, routed: Any) -> Any:
        return routed[0], routed[0].softmax(-1).gather(-1, routed[2]), routed[2]

    router.register_forward_hook(reweigh)


def drop_last_expert(router: Any) -> None:
    router.top_k -= 1


ATTENTION = {
    "h and w swapped": positions([0, 2, 1]),
    "h and w ignored": positions([0, 0, 0]),
}
DELTA_NET = {"value heads misordered": each("in_proj_qkv", misorder_value_heads)}
ROUTED = {
    "routed experts dropped": each("mlp.experts", lambda m: m.down_proj.zero_()),
    "an expert too few": each("mlp.gate", drop_last_expert),
    "router not renormalised": each("mlp.gate", skip_renormalising),
}
SHARED = {
    "shared expert dropped": zeroed("shared_expert.down_proj"),
    "shared expert not gated": zeroed("shared_expert_gate"),
}
INDEXER = {
    "dense attention": setting("indexer", "token_budget", 1024),
    "a block too many": setting("indexer", "token_budget", 28),
    "newest block always kept": favour_newest_block,
    "indexer not turned": each("indexer", unturn_indexer),
}
STREAMS = {
    "streams weighed alike": zeroed("block_inject_weight"),
    "streams read alike": zeroed("input_mix_weight_up"),
    "one norm over all streams": setting("hc_norm", "group_size", None),
}
N_GRAMS = {
    "n-grams dropped": zeroed("ple.value_proj"),
    "n-grams not gated": zeroed("ple.key_proj"),
    "n-grams not convolved": zeroed("ple.conv1d"),
    "end of text ignored": each("ple_embedding", ignore_end_of_text),
    "pictures hashed wrongly": each("ple_embedding", hash_pictures_as_end_of_text),
}
SILU_GATE = {"silu gate": setting("linear_attn.norm", "activation", "silu")}
DRAFT = {
    "trunk's state dropped": each("pre_fc_norm_hidden", lambda m: m.weight.fill_(-1)),
    "attention dropped": zeroed("o_proj"),
}
WHOLE_NORM = {
    "one norm over the trunk's streams": setting(
        "pre_fc_norm_hidden", "group_size", None
    )
}

IN_TRUNK: dict[str, dict[str, Mistake]] = {
    "qwen35": ATTENTION | DELTA_NET,
    "llama": {"RoPE not scaled": each("rotary_emb", unscale_rope)},
    "qwen3moe": ROUTED,
    "qwen35moe": ATTENTION | DELTA_NET | ROUTED | SHARED,
    "qwen4exp": ATTENTION
    | DELTA_NET
    | SILU_GATE
    | ROUTED
    | SHARED
    | INDEXER
    | STREAMS
    | N_GRAMS,
}
IN_DRAFT: dict[str, dict[str, Mistake]] = {
    "qwen35moe": DRAFT | SHARED,
    "qwen4exp": DRAFT
    | SHARED
    | WHOLE_NORM
    | {"dense attention": INDEXER["dense attention"]},
}


def check(name: str, folder: Path, cases: list[Json]) -> None:
    unseen = []
    for place, mistakes in ("trunk", IN_TRUNK), ("draft", IN_DRAFT):
        for mistake, make in mistakes.get(name, {}).items():
            wrong = Reference(folder)
            model, shift = wrong.model, wrong.shift
            if place == "draft" and wrong.draft:
                model, shift = wrong.draft.layer, wrong.draft_shift
            with ExitStack() as stack:
                make(model, stack)
                for case in cases:
                    if (moved := shift(case)) > MOVED:
                        print(f"  {place}, {mistake}: moves {case['Name']} {moved:.2f}")
                        break
                else:
                    unseen.append(f"{place}, {mistake}")
    assert not unseen, unseen
