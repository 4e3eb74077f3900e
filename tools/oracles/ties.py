"""Makes a model take the other side of its near ties, as rounding might."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest import mock

import torch
from transformers.models.qwen4_exp import modeling_qwen4_exp as flash_next


def rival_choice(scores: torch.Tensor, count: int, margin: float) -> torch.Tensor:
    """The count best of each row, but the runner-up for the last where it is close.

    The margin is relative to the row's root mean square. A masked choice is -1.
    """
    visible = scores.isfinite()
    size = (scores.where(visible, 0).square().sum(-1) / visible.sum(-1)).sqrt()
    best, chosen = scores.topk(min(count + 1, scores.shape[-1]))
    if scores.shape[-1] > count:
        near = best[..., -2] - best[..., -1] < margin * size
        chosen[..., -2] = chosen[..., -1].where(near, chosen[..., -2])
    return chosen.masked_fill(best.isneginf(), -1)[..., :count]


@contextmanager
def flipped(modules: Iterable[Any], margin: float) -> Iterator[None]:
    """Flip every near tie at once, in the routers among modules and in indexers."""

    def reroute(router: Any, _inputs: object, routed: Any) -> Any:
        logits = routed[0]
        chosen = rival_choice(logits, router.top_k, margin)
        return logits, logits.gather(-1, chosen).softmax(-1), chosen

    with ExitStack() as stack:
        for module in modules:
            if type(module).__name__.endswith("TopKRouter"):
                stack.enter_context(module.register_forward_hook(reroute))
        stack.enter_context(
            mock.patch.object(
                flash_next,
                "select_topk_indices",
                lambda scores, count: rival_choice(scores, count, margin),
            )
        )
        yield
