"""Defines the tiny models: settings, tokenizers and seeded weights.

All but the weights is written to testdata/tiny. internal/testmodels makes the
same weights in Go, from the recipe in tensors.json.
"""

import json
import math
import re
import shutil
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import draft
import numpy as np
import texts
import torch
import transformers
from common import DATA, Json, write_json
from numpy.typing import NDArray
from safetensors.torch import save_file
from tokenizers import Regex, Tokenizer, decoders, models, normalizers
from tokenizers import pre_tokenizers as split
from tokenizers.processors import TemplateProcessing
from tokenizers.trainers import BpeTrainer

WORDS = 480  # tokens that are not special
DATA_TYPES = {"F32": torch.float32, "F16": torch.float16, "BF16": torch.bfloat16}


def word_pattern(letter: str, others: str, digits: str) -> str:
    return (
        rf"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{{L}}\p{{N}}]?{letter}+|{digits}"
        rf"| ?[^\s{others}\p{{N}}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
    )


PATTERNS = {
    "qwen35": word_pattern(r"[\p{L}\p{M}]", r"\p{L}\p{M}", r"\p{N}"),
    "qwen2": word_pattern(r"\p{L}", r"\p{L}", r"\p{N}"),
    "llama-bpe": word_pattern(r"\p{L}", r"\p{L}", r"\p{N}{1,3}"),
}


@dataclass
class Tiny:
    data_type: str
    split_rule: str
    special: list[str]
    tokenizer: Json  # tokenizer_config.json
    config: Json
    files: dict[str, Json | str] = field(default_factory=dict)


QWEN_SPECIAL = [
    "<|endoftext|>", "<|im_start|>", "<|im_end|>",
    "<|vision_start|>", "<|vision_end|>", "<|image_pad|>", "<|video_pad|>",
]  # fmt: skip
PLAIN_TOKENIZER = {"tokenizer_class": "PreTrainedTokenizerFast"}
QWEN_TOKENIZER = PLAIN_TOKENIZER | {"eos_token": "<|im_end|>"}
NORMALISED: Json = {"image_mean": [0.5] * 3, "image_std": [0.5] * 3}
QWEN_PICTURES = NORMALISED | {
    "image_processor_type": "Qwen2VLImageProcessorFast",
    "processor_class": "Qwen3VLProcessor",
    "size": {"shortest_edge": 65536, "longest_edge": 16777216},
    "patch_size": 16, "temporal_patch_size": 2, "merge_size": 2,
}  # fmt: skip

# The head sizes are the real ones. Attention in every second layer lets its
# output at every position, not only the last, reach the logits. The low
# RoPE base makes the few steps across a picture turn most of the pairs.
QWEN35 = Tiny(
    "BF16", "qwen35", QWEN_SPECIAL, QWEN_TOKENIZER,
    {
        "architectures": ["Qwen3_5ForConditionalGeneration"], "model_type": "qwen3_5",
        "vision_start_token_id": WORDS + 3, "vision_end_token_id": WORDS + 4,
        "image_token_id": WORDS + 5, "video_token_id": WORDS + 6,
        "tie_word_embeddings": True,
        "text_config": {
            "model_type": "qwen3_5_text", "vocab_size": 512, "eos_token_id": WORDS,
            "num_hidden_layers": 4, "hidden_size": 256, "intermediate_size": 256,
            "num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 256,
            "full_attention_interval": 2,
            "layer_types": ["linear_attention", "full_attention"] * 2,
            "linear_num_key_heads": 2, "linear_num_value_heads": 6,
            "linear_key_head_dim": 128, "linear_value_head_dim": 128,
            "linear_conv_kernel_dim": 4, "max_position_embeddings": 4096,
            "rms_norm_eps": 1e-6, "tie_word_embeddings": True,
            "rope_parameters": {
                "rope_type": "default", "rope_theta": 500.0, "mrope_interleaved": True,
                "mrope_section": [11, 11, 10], "partial_rotary_factor": 0.25,
            },
        },
        "vision_config": {
            "model_type": "qwen3_5", "depth": 2, "hidden_size": 144, "num_heads": 2,
            "intermediate_size": 208, "out_hidden_size": 256, "patch_size": 16,
            "spatial_merge_size": 2, "temporal_patch_size": 2,
            "num_position_embeddings": 144, "deepstack_visual_indexes": [],
        },
    },
    {
        "chat_template.jinja": texts.QWEN35_TEMPLATE,
        "preprocessor_config.json": QWEN_PICTURES,
    },
)  # fmt: skip

QWEN3 = Tiny(
    "F32", "qwen2", QWEN_SPECIAL,
    QWEN_TOKENIZER | {"chat_template": texts.QWEN3_TEMPLATE},
    {
        "architectures": ["Qwen3ForCausalLM"], "model_type": "qwen3",
        "vocab_size": 499, "bos_token_id": WORDS, "eos_token_id": WORDS + 2,
        "num_hidden_layers": 3, "hidden_size": 160, "intermediate_size": 352,
        "num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 128,
        "max_position_embeddings": 4096, "rms_norm_eps": 1e-6, "rope_theta": 1e6,
        "tie_word_embeddings": True,
    },
    {
        "generation_config.json": {
            "eos_token_id": [WORDS + 2, WORDS], "do_sample": True,
            "temperature": 0.6, "top_k": 20, "top_p": 0.95,
        },
    },
)  # fmt: skip


def hybrid_mixture(architecture: str, model_type: str, **changes: object) -> Tiny:
    """The tiny Qwen3.5 with experts, a draft layer and a head of its own."""
    text = QWEN35.config["text_config"] | {
        "model_type": f"{model_type}_text", "tie_word_embeddings": False,
        "num_experts": 32, "num_experts_per_tok": 4, "moe_intermediate_size": 64,
        "shared_expert_intermediate_size": 96, "mtp_num_hidden_layers": 1,
    }  # fmt: skip
    del text["intermediate_size"]
    config = QWEN35.config | {
        "architectures": [f"{architecture}ForConditionalGeneration"],
        "model_type": model_type,
        "tie_word_embeddings": False,
        "text_config": text | changes,
        "vision_config": QWEN35.config["vision_config"] | {"model_type": model_type},
    }
    return replace(QWEN35, config=config)


def flash_next(**changes: object) -> Tiny:
    # Twelve shards tell numeric order from alphabetical.
    settings: Json = {
        "output_gate_type": "sigmoid", "hc_count": 4, "hc_lowrank": 32,
        "indexer_n_heads": 4, "indexer_kv_heads": 1, "indexer_head_dim": 128,
        "indexer_budget": 24, "indexer_compress_ratio": 4,
        "ple_layer_ids": [3], "ple_conv_kernel_size": 4,
        "ngram_size": 3, "heads_per_ngram": 8, "ngram_vocab_size_base": 500,
        "make_ngram_vocab_size_divisible_by": 96, "split_ngram_parts": 12,
    }  # fmt: skip
    return hybrid_mixture("Qwen4Exp", "qwen4_exp", **settings | changes)


# Its experts are stored one by one, as in the published Qwen3 files.
QWEN3_MOE = replace(
    QWEN3,
    data_type="BF16",
    config=QWEN3.config | {
        "architectures": ["Qwen3MoeForCausalLM"], "model_type": "qwen3_moe",
        "num_experts": 12, "num_experts_per_tok": 4, "moe_intermediate_size": 96,
        "norm_topk_prob": True, "tie_word_embeddings": False,
    },
)  # fmt: skip

LLAMA = Tiny(
    "F16", "llama-bpe",
    [
        "<|begin_of_text|>", "<|end_of_text|>",
        "<|start_header_id|>", "<|end_header_id|>", "<|eot_id|>",
    ],
    PLAIN_TOKENIZER | {
        "bos_token": "<|begin_of_text|>", "eos_token": "<|eot_id|>",
        "chat_template": texts.LLAMA_TEMPLATE,
    },
    {
        "architectures": ["LlamaForCausalLM"], "model_type": "llama",
        "vocab_size": WORDS + 5, "bos_token_id": WORDS,
        "eos_token_id": [WORDS + 1, WORDS + 4],
        "num_hidden_layers": 3, "hidden_size": 256, "intermediate_size": 416,
        "num_attention_heads": 4, "num_key_value_heads": 2,
        "max_position_embeddings": 4096, "rms_norm_eps": 1e-5, "rope_theta": 5e4,
        "rope_scaling": {
            "rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0,
            "high_freq_factor": 4.0, "original_max_position_embeddings": 128,
        },
        "tie_word_embeddings": False,
    },
)  # fmt: skip


def idefics3(tiles_across: int) -> Tiny:
    special = [
        "<|endoftext|>", "<|im_start|>", "<image>", "<end_of_utterance>",
        "<fake_token_around_image>", "<global-img>",
        *(f"<row_{r}_col_{c}>" for r in range(1, 7) for c in range(1, 7)),
    ]  # fmt: skip
    tile = 96
    return Tiny(
        "BF16", "smollm", special,
        PLAIN_TOKENIZER | {
            "bos_token": "<|im_start|>", "eos_token": "<end_of_utterance>",
        },
        {
            "architectures": ["Idefics3ForConditionalGeneration"],
            "model_type": "idefics3", "image_token_id": WORDS + 2, "scale_factor": 2,
            "pad_token_id": WORDS, "tie_word_embeddings": False,
            "text_config": {
                "architectures": ["VLlama3ForCausalLM"], "model_type": "llama",
                "vocab_size": WORDS + len(special), "pad_token_id": WORDS,
                "bos_token_id": WORDS + 1, "eos_token_id": WORDS + 3,
                "num_hidden_layers": 2, "hidden_size": 192, "intermediate_size": 320,
                "num_attention_heads": 3, "num_key_value_heads": 1,
                "max_position_embeddings": 4096, "rms_norm_eps": 1e-5,
                "rope_theta": 1e5,
            },
            "vision_config": {
                "num_hidden_layers": 2, "hidden_size": 128, "intermediate_size": 224,
                "num_attention_heads": 2, "patch_size": 16, "image_size": tile,
                "layer_norm_eps": 1e-6,
            },
        },
        {
            "chat_template.json": {"chat_template": texts.IDEFICS_TEMPLATE},
            "processor_config.json": {
                "processor_class": "Idefics3Processor", "image_seq_len": 9,
            },
            "preprocessor_config.json": NORMALISED | {
                "image_processor_type": "Idefics3ImageProcessor", "resample": 1,
                "do_image_splitting": tiles_across > 1,
                "max_image_size": {"longest_edge": tile},
                "size": {"longest_edge": tile * tiles_across},
            },
        },
    )  # fmt: skip


MODELS = {
    "qwen35": QWEN35,
    "qwen3": QWEN3,
    "llama": LLAMA,
    "idefics3": idefics3(3),
    "idefics3-untiled": idefics3(1),
    "qwen4exp": flash_next(),
    "qwen35moe": hybrid_mixture("Qwen3_5Moe", "qwen3_5_moe"),
    "qwen3moe": QWEN3_MOE,
}

# rebuilt.py gives this one random blocks for matrices. Its rows hold whole blocks, and
# its indexer keeps every token, since 8-bit rounding would flip its choices.
MIXED = "qwen4exp-mixed"
ALL_MODELS = MODELS | {
    MIXED: flash_next(
        num_experts=16, moe_intermediate_size=192, shared_expert_intermediate_size=64,
        heads_per_ngram=4, indexer_budget=2048, mtp_num_hidden_layers=0,
    )
}  # fmt: skip

# Of the matrices around experts and streams, the gains that are not 1. A sharp router
# gives its last choice little weight. The streams' inputs are divided by their number.
GAINS = {
    "mlp.gate.weight": 4, "shared_expert.down_proj": 0.4, "mlp.experts.down_proj": 0.3,
    "block_inject_weight": 5, "input_mix_weight_down": 4, "input_mix_weight_up": 2,
    "ple.value_proj": 0.5, "ple.conv1d": 0.2, "mtp.fc": 0.4,
}  # fmt: skip


def empty_tokenizer(split_rule: str) -> Tokenizer:
    tokenizer = Tokenizer(models.BPE(ignore_merges=split_rule == "llama-bpe"))
    if split_rule.startswith("qwen"):
        tokenizer.normalizer = normalizers.NFC()
    if pattern := PATTERNS.get(split_rule):
        first = split.Split(Regex(pattern), "isolated")
    else:
        first = split.Digits(individual_digits=True)
    to_bytes = split.ByteLevel(add_prefix_space=False, use_regex=not pattern)
    tokenizer.pre_tokenizer = split.Sequence([first, to_bytes])
    tokenizer.decoder = decoders.ByteLevel()
    return tokenizer


def train_tokenizer(tiny: Tiny) -> Tokenizer:
    tokenizer = empty_tokenizer(tiny.split_rule)
    alphabet = split.ByteLevel.alphabet()
    trainer = BpeTrainer(
        vocab_size=WORDS, initial_alphabet=alphabet, show_progress=False
    )
    tokenizer.train_from_iterator([texts.STORY], trainer)
    tokenizer.add_special_tokens(tiny.special)
    if tiny.split_rule.startswith("qwen"):
        tokenizer.add_tokens(["<think>", "</think>"])
    if tiny.split_rule == "llama-bpe":
        bos = tiny.special[0]
        tokenizer.post_processor = TemplateProcessing(
            single=f"{bos} $A", special_tokens=[(bos, WORDS)]
        )
    return tokenizer


def distribution(tiny: Tiny, name: str, shape: list[int]) -> tuple[float, float]:
    """A tensor's mean and spread: every part matters, and none is chaotic."""
    unit_gain = 1 / math.sqrt(math.prod(shape[1:]))
    # Qwen3.5's text norms store their gain less one.
    hybrid = tiny.split_rule == "qwen35"
    stored_less = hybrid and "visual" not in name and "linear_attn" not in name
    tied = tiny.config["tie_word_embeddings"]
    if ".experts." in name:
        name, unit_gain = re.sub(r"experts\.\d+", "experts", name), shape[-1] ** -0.5
    for part, gain in GAINS.items():
        if part in name:
            return 0, gain * unit_gain
    if "hc_count" in tiny.config.get("text_config", {}) and "1.self_attn.o_" in name:
        # A long prompt has near ties in this first indexer. They must not upset the next.
        return 0, 0.1 * unit_gain
    if name.endswith("hc_norm.weight"):
        return 1, 0.3  # a gain of 2 makes up for the gates
    if "ngram_embedding" in name:
        return 0, 1
    if name.endswith("model.norm.weight") and tied:
        # Gains of both signs, or a tied head would only repeat the last token.
        return -stored_less, 1
    if name.endswith(("q_norm.weight", "k_norm.weight")):
        return 1.3 - stored_less, 0.2
    if name.endswith("A_log"):
        return -2.5, 1
    if name.endswith("bias"):
        return 0, 0.5 if name.endswith("dt_bias") else 0.1
    if len(shape) == 1:
        return 1 - stored_less, 0.2
    if name == "lm_head.weight" or ("embed_tokens" in name and tied):
        return 0, 2 * unit_gain
    if "embed_tokens" in name or "pos_embed" in name or "position_embedding" in name:
        return 0, 0.5
    if "linear_attn.out_proj" in name or ("down_proj" in name and tied):
        return 0, 0.15 * unit_gain
    if name.endswith(("o_proj.weight", "down_proj.weight")):
        return 0, (0.3 if tied or hybrid else 0.6) * unit_gain
    if name.endswith(("q_proj.weight", "k_proj.weight", "attn.qkv.weight")):
        return 0, 1.3 * unit_gain
    if "merger.linear_fc2" in name or "connector" in name:
        return 0, 0.4 * unit_gain
    return 0, unit_gain


def skeleton(folder: Path) -> Iterator[tuple[str, torch.Tensor]]:
    """The tensors of a published checkpoint with this config, not yet seeded."""
    config: Any = transformers.AutoConfig.from_pretrained(folder)
    text = config.get_text_config()
    # Only the n-grams' hash constants are wanted for more than their shapes.
    with torch.device("cpu" if hasattr(text, "ple_layer_ids") else "meta"):
        model = getattr(transformers, config.architectures[0])(config)
    for name, tensor in model.named_parameters():
        if name.endswith("ngram_embedding.weight"):
            for i, shard in enumerate(tensor.chunk(text.split_ngram_parts)):
                yield name.replace(".weight", f".shard_{i}.weight"), shard
        elif config.model_type == "qwen3_moe" and ".experts." in name:
            prefix, fused = name.removesuffix("_proj").rsplit(".", 1)
            parts = fused.split("_")
            for i, expert in enumerate(tensor):
                for part, matrix in zip(parts, expert.chunk(len(parts)), strict=True):
                    yield f"{prefix}.{i}.{part}_proj.weight", matrix
        else:
            yield name, tensor
    yield from (entry for entry in model.named_buffers() if ".ple." in entry[0])
    if getattr(text, "mtp_num_hidden_layers", 0):
        yield from draft.network(text).named_parameters("mtp")


def recipe(tiny: Tiny, folder: Path) -> list[Json]:
    tensors: list[Json] = []
    for seed, (name, tensor) in enumerate(skeleton(folder), 1):
        shape = list(tensor.shape)
        if tensor.dtype == torch.int64:
            integers = tensor.tolist()
            tensors.append(
                {"Name": name, "Type": "I64", "Shape": shape, "Integers": integers}
            )
            continue
        mean, spread = distribution(tiny, name, shape)
        entry = {"Name": name, "Type": tiny.data_type, "Shape": shape, "Seed": seed}
        entry |= {"Mean": round(mean, 4), "Spread": round(spread, 4)}
        head = "embed_tokens" if tiny.config["tie_word_embeddings"] else "lm_head"
        if head in name:
            # Replies stay plain text: bytes above 127 and special tokens are unlikely.
            entry["Quiet"] = [[94, 188], [221, 256], [WORDS, shape[0]]]
        if "index_qk_proj" in name:
            # With the second head the negative of the first, no block's score is zero.
            entry["Mirrored"] = tiny.config["text_config"]["indexer_head_dim"]
        tensors.append(entry)
    return tensors


def hashes(seed: int, count: int) -> NDArray[np.uint8]:
    """Eight bytes for each index: the twin of scramble in internal/testmodels."""
    x = np.arange(count, dtype=np.uint64) + np.uint64(seed << 32)
    for _ in range(3):
        x *= np.uint64(0x9E3779B97F4A7C15)
        x ^= x >> np.uint64(32)
    return x.view(np.uint8).reshape(count, 8)


def values(entry: Json) -> NDArray[np.float32]:
    """The twin of seededTensor.values in internal/testmodels."""
    bell = (
        hashes(entry["Seed"], math.prod(entry["Shape"]))[:, :4].sum(1, dtype=np.int32)
        - 510
    )
    exact = entry["Mean"] + bell * (entry["Spread"] / 148)
    bits = exact.astype(np.float32).view(np.uint32) & np.uint32(0xFFFF0000)
    result: NDArray[np.float32] = bits.view(np.float32).reshape(entry["Shape"])
    for start, end in entry.get("Quiet", []):
        result[start:end] /= 8
    if rows := entry.get("Mirrored"):
        result[rows : 2 * rows] = -result[:rows]
    return result


def record() -> None:
    for name, tiny in ALL_MODELS.items():
        folder = DATA / "tiny" / name
        tokenizer = train_tokenizer(tiny)
        files = {"config.json": tiny.config, "tokenizer_config.json": tiny.tokenizer}
        folder.mkdir(parents=True, exist_ok=True)
        for file, content in (files | tiny.files).items():
            if isinstance(content, str):
                (folder / file).write_text(content)
            else:
                write_json(folder / file, content)
        tokenizer.save(str(folder / "tokenizer.json"), pretty=False)
        write_json(folder / "tensors.json", recipe(tiny, folder))


def build(name: str, scratch: Path) -> Path:
    """Write a whole model folder under scratch."""
    folder = scratch / name
    shutil.copytree(DATA / "tiny" / name, folder, dirs_exist_ok=True)
    tensors = {}
    for entry in json.loads((folder / "tensors.json").read_text()):
        if "Integers" in entry:
            tensors[entry["Name"]] = torch.tensor(entry["Integers"])
            continue
        exact = torch.from_numpy(values(entry))
        tensors[entry["Name"]] = exact.to(DATA_TYPES[entry["Type"]])
        assert torch.equal(tensors[entry["Name"]].float(), exact), entry["Name"]
    save_file(tensors, folder / "model.safetensors", {"format": "pt"})
    return folder
