"""Records how the gguf package and llama.cpp decode and encode each weight type."""

import base64
from typing import Any

import gguf
import numpy as np
from common import ROOT, Json, write_json
from gguf import GGMLQuantizationType as Kind
from llama_cpp import LlamaCpp
from numpy.typing import NDArray

EXACT = [Kind.F32, Kind.F16, Kind.BF16, Kind.Q8_0]
FITTED = [Kind.Q4_K, Kind.Q5_K, Kind.Q6_K]
READ_ONLY = [
    "Q2_0", "Q4_0", "Q5_0", "Q5_1", "IQ4_NL", "IQ4_XS", "Q3_K",
    "IQ2_XXS", "IQ2_XS", "IQ2_S", "IQ3_XXS", "IQ3_S", "IQ1_M",
]  # fmt: skip


def packed(array: NDArray[Any]) -> str:
    return base64.b64encode(array.tobytes()).decode()


def random_blocks(dice: np.random.Generator, kind: Kind) -> Json:
    """Random bytes, less the blocks whose scales are not numbers."""
    values, size = gguf.GGML_QUANT_SIZES[kind]
    count = 1024 // values
    blocks = dice.integers(0, 256, (2 * count, size), np.uint8)
    with np.errstate(all="ignore"):
        decoded = gguf.dequantize(blocks, kind)
    kept = np.flatnonzero(np.isfinite(decoded).all(1))[:count]
    return {"Bytes": packed(blocks[kept]), "Floats": packed(decoded[kept])}


def record(llama: LlamaCpp) -> None:
    dice = np.random.default_rng(1)
    # Exact halves for Q8_0's rounding, ties for BF16's, and a block of zeros.
    edges = [127, *np.arange(-15, 16) + 0.5, *(1 + np.arange(32) / 256), *[0] * 32]
    floats = np.concatenate([edges, dice.normal(0, 0.05, 928)]).astype("f4")
    samples = {
        "bell": dice.normal(0, 0.02, 4096).astype("f4"),
        "outliers": (dice.standard_t(3, 4096) * 0.02).astype("f4"),
        "offset": dice.normal(0.05, 0.02, 4096).astype("f4"),
    }

    def error(values: NDArray[np.float32], kind: Kind) -> float:
        decoded = gguf.dequantize(llama.quantise(values, kind), kind)
        return float(np.sqrt(np.mean((decoded - values) ** 2)))

    recorded: Json = {
        "Decoded": {kind.name: random_blocks(dice, kind) for kind in EXACT + FITTED},
        "Floats": packed(floats),
        "Encoded": {kind.name: packed(gguf.quantize(floats, kind)) for kind in EXACT},
        "Samples": {
            name: {
                "Floats": packed(values),
                "LlamaCppError": {kind.name: error(values, kind) for kind in FITTED},
            }
            for name, values in samples.items()
        },
    }
    recorded["Decoded"] |= {name: random_blocks(dice, Kind[name]) for name in READ_ONLY}
    write_json(ROOT / "engine/quant/testdata/blocks.json", recorded)
