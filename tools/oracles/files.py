"""Records what llama.cpp makes of the models: files, their contents and scores."""

import hashlib
import re
from pathlib import Path

import cases
import gguf
import numpy as np
import tiny
import torch
from common import DATA, Json, run, write_json
from llama_cpp import LlamaCpp
from reference import Reference, case_pictures, gaps

# The options for llama-quantize, and whether the converter joins matrices.
QUANTISED = {
    "Q4_K": (["--tensor-type", "ssm_(alpha|beta)=q8_0"], "Q4_K_M", False),
    "Q5_K": ([], "Q5_K_M", True),
    "Q6_K": (["--token-embedding-type", "q8_0"], "Q6_K", True),
}
HUGGING_FACE_NAMES = {
    "attn_q": "self_attn.q_proj", "attn_k": "self_attn.k_proj",
    "attn_v": "self_attn.v_proj", "attn_output": "self_attn.o_proj",
    "attn_qkv": "linear_attn.in_proj_qkv", "attn_gate": "linear_attn.in_proj_z",
    "ssm_alpha": "linear_attn.in_proj_a", "ssm_beta": "linear_attn.in_proj_b",
    "ssm_out": "linear_attn.out_proj", "ffn_gate": "mlp.gate_proj",
    "ffn_up": "mlp.up_proj", "ffn_down": "mlp.down_proj",
    "ffn_gate_shexp": "mlp.shared_expert.gate_proj", "ple_key": "ple.key_proj",
    "ffn_up_shexp": "mlp.shared_expert.up_proj", "ple_value": "ple.value_proj",
    "ffn_down_shexp": "mlp.shared_expert.down_proj",
}  # fmt: skip
JOINED = {
    "attn_qkv_gate": ["attn_qkv", "attn_gate"],
    "ssm_beta_alpha": ["ssm_beta", "ssm_alpha"],
    "hc_attn_down_inject": ["hc_attn_down", "hc_attn_inject"],
    "hc_ffn_down_inject": ["hc_ffn_down", "hc_ffn_inject"],
    "ffn_gate_up_exps": ["ffn_gate_exps", "ffn_up_exps"],
}


def convert(
    llama: LlamaCpp, name: str, scratch: Path, *options: str, joined: bool = False
) -> Path:
    if name in ("qwen35", tiny.MIXED) and "--mmproj" not in options:
        options += ("--no-mtp",)
    return llama.convert(
        tiny.build(name, scratch),
        scratch / f"{name}.gguf",
        *options,
        split_rule=tiny.ALL_MODELS[name].split_rule,
        joined=joined,
    )


def contents(path: Path) -> Json:
    """A GGUF's keys and tensors. Long lists and large tensors become hashes."""
    reader = gguf.GGUFReader(path)
    keys, tensors = {}, {}
    for key, field in reader.fields.items():
        value = field.contents()
        if isinstance(value, list) and len(value) > 64:
            value = hashlib.sha256(" ".join(map(str, value)).encode()).hexdigest()
        if not key.startswith("GGUF."):
            keys[key] = value
    for tensor in reader.tensors:
        entry = {"Shape": tensor.shape.tolist()}
        # These two come from exp and pow, whose last bit depends on the library.
        if tensor.name.endswith(("ssm_a", "rope_freqs.weight")):
            entry["Values"] = tensor.data.tolist()
        else:
            entry["SHA256"] = hashlib.sha256(tensor.data.tobytes()).hexdigest()
        tensors[tensor.name] = entry
    return {"Keys": keys, "Tensors": tensors}


def record_converted(llama: LlamaCpp, scratch: Path) -> None:
    for name, model in tiny.MODELS.items():
        found = {"Text": contents(convert(llama, name, scratch, "--outtype", "f32"))}
        if "vision_config" in model.config:
            path = convert(llama, name, scratch, "--outtype", "f32", "--mmproj")
            found["Projector"] = contents(path)
        write_json(DATA / f"converted/{name}.json", found)


def ungroup_value_heads(part: str, matrix: torch.Tensor) -> torch.Tensor:
    """Put a DeltaNet matrix's value heads back in transformers' order."""
    if part == "ssm_out":
        return ungroup_value_heads("attn_gate", matrix.T).T
    config = tiny.QWEN35.config["text_config"]
    keys, values = config["linear_num_key_heads"], config["linear_num_value_heads"]
    first = 2 * keys * config["linear_key_head_dim"] if part == "attn_qkv" else 0
    heads = matrix[first:].reshape(values // keys, keys, -1).transpose(0, 1)
    return torch.cat([matrix[:first], heads.reshape(-1, matrix.shape[1])])


def load_dequantised(reference: Reference, path: Path) -> None:
    text = reference.model.model.language_model
    for tensor in gguf.GGUFReader(path).tensors:
        if gguf.GGML_QUANT_SIZES[tensor.tensor_type][0] == 1:
            continue
        values = torch.tensor(gguf.dequantize(tensor.data, tensor.tensor_type))
        if tensor.name == "token_embd.weight":
            text.embed_tokens.weight.copy_(values)
            continue
        if tensor.name == "per_layer_token_embd.weight":
            (ple,) = (layer.ple for layer in text.layers if layer.ple)
            ple.ple_embedding.ngram_embedding.weight.copy_(values)
            continue
        _, layer, name, _ = tensor.name.split(".")
        if name.endswith("_exps"):
            experts = text.layers[int(layer)].mlp.experts
            gate, up = experts.gate_up_proj.chunk(2, 1)
            stacks = {"gate": gate, "up": up, "down": experts.down_proj}
            stacks[name.split("_")[1]].copy_(values)
            continue
        for part in JOINED.get(name, [name]):
            source = HUGGING_FACE_NAMES[part]
            weight = text.get_parameter(f"layers.{layer}.{source}.weight")
            matrix, values = values[: len(weight)], values[len(weight) :]
            recurrent = source.startswith("linear_attn")
            weight.copy_(ungroup_value_heads(part, matrix) if recurrent else matrix)


def llama_cpp_gap(llama: LlamaCpp, path: Path, recorded: list[Json]) -> Json:
    """How far llama.cpp strays from the cases without pictures."""
    vocabulary = tiny.QWEN35.config["text_config"]["vocab_size"]
    found = [
        gap
        for case in recorded
        if not case_pictures(case)
        for gap in gaps(case["Steps"], llama.log_probs(path, case, vocabulary))
    ]
    gap = {"Largest": round(max(found), 4), "Mean": round(float(np.mean(found)), 4)}
    print("  llama.cpp's gap:", gap)
    return gap


def record_with_gap(llama: LlamaCpp, path: Path, recorded: list[Json]) -> None:
    gap = {"LlamaCppGap": llama_cpp_gap(llama, path, recorded)}
    write_json(DATA / f"cases/{path.stem}.json", [case | gap for case in recorded])


def record_quantised(llama: LlamaCpp, scratch: Path) -> None:
    projector = convert(llama, "qwen35", scratch, "--outtype", "f16", "--mmproj")
    (DATA / "mmproj-qwen35.gguf").write_bytes(projector.read_bytes())
    for kind, (options, mix, joined) in QUANTISED.items():
        source = convert(llama, "qwen35", scratch, "--outtype", "f32", joined=joined)
        path = DATA / f"qwen35-{kind}.gguf"
        llama.tool("llama-quantize", *options, source, path, mix)
        reference = Reference(tiny.build("qwen35", scratch))
        load_dequantised(reference, path)
        print(path.name)
        record_with_gap(llama, path, cases.tiny_cases("qwen35", reference))


def record_perplexity(llama: LlamaCpp, scratch: Path) -> None:
    context, chunks = 512, 8
    model, logits = scratch / "smollm2.gguf", scratch / "logits"
    folder = cases.download("smollm2")
    run("go", "run", "./internal/testmodels/quantise", "Q8_0", folder, model, "")
    text = Path(run("go", "env", "GOROOT").strip()) / "src/testdata"
    log = llama.tool(
        "llama-perplexity", "-m", model, "-f", text / "Isaac.Newton-Opticks.txt",
        "-c", context, "--chunks", chunks, "--save-all-logits", logits,
    )  # fmt: skip
    (value,) = re.findall(r"Final estimate: PPL = ([\d.]+)", log)
    print("perplexity:", value)
    digest = hashlib.sha256()
    for tensor in sorted(gguf.GGUFReader(model).tensors, key=lambda t: t.name):
        digest.update(tensor.data.tobytes())
    # The tokens follow an 8-byte mark and three sizes.
    tokens = np.fromfile(logits, "<i4", context * chunks, offset=20)
    result = {"Context": context, "Chunks": chunks, "Value": float(value)}
    write_json(
        DATA / "perplexity.json",
        result | {"TensorSHA256": digest.hexdigest(), "Tokens": tokens.tolist()},
    )
