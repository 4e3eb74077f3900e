"""Records GGUF files as recipes, from which internal/testmodels rebuilds every byte.

A recipe is the file's header, its SHA-256, and where each tensor comes from: the tiny
model's folder, a seed of random blocks, or the recipe itself.
"""

import hashlib
import itertools
import math
from pathlib import Path
from typing import Any

import cases
import files
import gguf
import numpy as np
import tiny
from blocks import packed
from common import DATA, Json, write_json
from gguf import GGMLQuantizationType as Kind
from llama_cpp import LlamaCpp
from numpy.typing import NDArray
from reference import Reference

TOLERANCE = 0.02

# The converter's options for each file. Flash-Next's first part has no tensors.
CONVERTED = {
    "qwen4exp": {
        "Model": ["--no-mtp", "--no-tensor-first-split", "--split-max-tensors", "60"],
        "Draft": ["--mtp"],
        "Projector": ["--mmproj"],
    },
    "qwen35moe": {"Model": ["--fuse-gate-up-exps"], "Projector": ["--mmproj"]},
}
PREFIXES = {"Model": "", "Draft": "mtp-", "Projector": "mmproj-"}

# The types of the mixed model by layer. Those of ANY_DENSE are dealt out in turn.
MIXED_TYPES = {
    "ffn_gate_exps": ["IQ3_S", "IQ2_XXS", "IQ2_S", "IQ4_XS"],
    "ffn_up_exps": ["IQ3_S", "IQ2_XS", "IQ1_M", "IQ3_XXS"],
    "ffn_down_exps": ["Q2_0", "IQ4_NL", "Q5_1", "Q5_0"],
    "ffn_down_shexp": ["IQ4_NL", "Q4_0", "Q2_0", "Q5_0"],
}
GLOBAL_TYPES = {"token_embd": "Q3_K", "per_layer_token_embd": "IQ4_NL"}
ANY_DENSE = ["IQ4_XS", "Q3_K", "IQ3_S", "Q2_0", "Q4_0"]


def file_recipe(path: Path, role: str, seeded: dict[str, Json]) -> Json:
    reader, data, tensors = gguf.GGUFReader(path), path.read_bytes(), []
    for tensor in reader.tensors:
        entry: Json = {"Name": tensor.name, "Type": tensor.tensor_type.name}
        *_, local = tensor.name.removesuffix(".weight").split(".")
        if tensor.name in seeded:
            entry["Blocks"] = seeded[tensor.name]
        elif local == "ssm_a":  # the last bit of exp depends on the library
            entry["Data"] = packed(tensor.data)
        elif parts := files.JOINED.get(local):
            entry["Parts"] = [tensor.name.replace(local, part) for part in parts]
        tensors.append(entry)
    return {
        "Name": path.name,
        "Role": role,
        "SHA256": hashlib.sha256(data).hexdigest(),
        "Header": packed(np.frombuffer(data[: reader.data_offset], np.uint8)),
        "Tensors": tensors,
    }


def record_converted(llama: LlamaCpp, scratch: Path) -> None:
    for name, roles in CONVERTED.items():
        print(name)
        folder, paths = tiny.build(name, scratch), {}
        for role, options in roles.items():
            out = scratch / "rebuilt" / f"{PREFIXES[role]}{name}.gguf"
            out.parent.mkdir(exist_ok=True)
            # Beside BF16 weights llama.cpp would round its inputs as coarsely.
            options = [*options, "--outtype", "f16"]
            llama.convert(folder, out, *options, split_rule="qwen35", joined=True)
            paths[role] = sorted(out.parent.glob(f"{out.stem}*"))
        recipes = [file_recipe(p, role, {}) for role in paths for p in paths[role]]
        write_json(DATA / f"rebuilt/{name}.json", recipes)
        gap = files.llama_cpp_gap(llama, paths["Model"][0], cases.recorded(name))
        assert gap["Largest"] < TOLERANCE


def random_blocks(recipe: Json, kind: Kind) -> NDArray[np.uint8]:
    """The twin of seededBlocks.bytes in internal/testmodels."""
    size = gguf.GGML_QUANT_SIZES[kind][1]
    noise = tiny.hashes(recipe["Seed"], recipe["Count"] * size)[:, 0].copy()
    noise = noise.reshape(-1, size)
    for place, mask, bits in recipe["Fixed"]:
        noise[:, place] = noise[:, place] & (255 - mask) | bits
    return noise


def fixed_scale(kind: Kind, scale: float) -> list[list[int]]:
    """The bits that make a block's scale about this large: place, mask and value.

    Its sign and lowest bits stay random, except in Q5_1, whose offset must match them.
    """
    low, high = np.float16(scale).tobytes()
    if kind == Kind.Q5_1:
        offset = np.float16(-15.5 * scale).tobytes()
        return [[i, 255, byte] for i, byte in enumerate([low, high, *offset])]
    if kind == Kind.IQ1_M:
        return [[53, 0xF0, high << 4 & 0xF0], [55, 0x70, high & 0x70]]
    place = 108 if kind == Kind.Q3_K else 0
    return [[place, 0xC0, low & 0xC0], [place + 1, 0x7F, high]]


def blocks_like(values: NDArray[Any], kind: Kind, seed: int) -> Json:
    """The recipe of random blocks as large as the given values."""
    count = values.size // gguf.GGML_QUANT_SIZES[kind][0]
    recipe = {"Seed": seed, "Count": count, "Fixed": fixed_scale(kind, 1)}
    unit = gguf.dequantize(random_blocks(recipe, kind), kind).std()
    return recipe | {"Fixed": fixed_scale(kind, float(values.std() / unit))}


def write_mixed(source: Path, path: Path) -> dict[str, Json]:
    """Copy a GGUF file with random blocks for its matrices, and return their recipes."""
    reader, writer = gguf.GGUFReader(source), gguf.GGUFWriter(path, "qwen4exp")
    for key, field in reader.fields.items():
        if not key.startswith(("GGUF.", "general.architecture")):
            writer.add_key_value(key, field.contents(), *field.types)
    dense, seeded = itertools.cycle(ANY_DENSE), {}
    for seed, tensor in enumerate(reader.tensors, 1000):
        *layer, local = tensor.name.removesuffix(".weight").split(".")
        if local in MIXED_TYPES:
            kind = Kind[MIXED_TYPES[local][int(layer[1])]]
        elif local in GLOBAL_TYPES:
            kind = Kind[GLOBAL_TYPES[local]]
        elif local in files.HUGGING_FACE_NAMES and local not in (
            "ssm_alpha",
            "ssm_beta",
        ):
            kind = Kind[next(dense)]
        else:
            writer.add_tensor(tensor.name, tensor.data, raw_dtype=tensor.tensor_type)
            continue
        values = gguf.dequantize(tensor.data, tensor.tensor_type)
        seeded[tensor.name] = blocks_like(values, kind, seed)
        rows = random_blocks(seeded[tensor.name], kind).reshape(*values.shape[:-1], -1)
        assert math.isclose(
            gguf.dequantize(rows, kind).std(), values.std(), rel_tol=0.3
        )
        writer.add_tensor(tensor.name, rows, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return seeded


def record_mixed(llama: LlamaCpp, scratch: Path) -> None:
    print(tiny.MIXED)
    source = files.convert(llama, tiny.MIXED, scratch, "--outtype", "bf16")
    path = scratch / "rebuilt" / source.name
    path.parent.mkdir(exist_ok=True)
    recipe = file_recipe(path, "Model", write_mixed(source, path))
    write_json(DATA / f"rebuilt/{tiny.MIXED}.json", [recipe])
    reference = Reference(tiny.build(tiny.MIXED, scratch))
    files.load_dequantised(reference, path)
    files.record_with_gap(llama, path, cases.tiny_cases(tiny.MIXED, reference))
