"""Writes Qwen3.5-0.8B's shape with random weights, in Q4_K_M, for benchmarks."""

import argparse
import copy
import tempfile
from pathlib import Path

import gguf
import tiny
import torch
from common import Json, write_json
from llama_cpp import LlamaCpp
from safetensors.torch import save_file
from tokenizers import AddedToken, models

VOCABULARY, QWEN2_WORDS = 248320, 151643
SPECIAL = {
    248044: "<|endoftext|>", 248045: "<|im_start|>", 248046: "<|im_end|>",
    248053: "<|vision_start|>", 248054: "<|vision_end|>", 248056: "<|image_pad|>",
    248057: "<|video_pad|>", 248068: "<think>", 248069: "</think>",
}  # fmt: skip


def config() -> Json:
    result = copy.deepcopy(tiny.QWEN35.config)
    result |= {
        "vision_start_token_id": 248053, "vision_end_token_id": 248054,
        "image_token_id": 248056, "video_token_id": 248057,
    }  # fmt: skip
    result["text_config"] |= {
        "vocab_size": VOCABULARY, "eos_token_id": 248044, "num_hidden_layers": 24,
        "hidden_size": 1024, "intermediate_size": 3584, "num_attention_heads": 8,
        "linear_num_key_heads": 16, "linear_num_value_heads": 16,
        "full_attention_interval": 4, "max_position_embeddings": 262144,
        "layer_types": (["linear_attention"] * 3 + ["full_attention"]) * 6,
    }  # fmt: skip
    result["text_config"]["rope_parameters"]["rope_theta"] = 1e7
    result["vision_config"] |= {
        "depth": 12, "hidden_size": 768, "num_heads": 12, "intermediate_size": 3072,
        "out_hidden_size": 1024, "num_position_embeddings": 2304,
    }  # fmt: skip
    return result


def write_tokenizer(llama: LlamaCpp, folder: Path) -> None:
    """Qwen2's words from llama.cpp's files, filled up to Qwen3.5's special ids."""
    fields = gguf.GGUFReader(llama.folder / "models/ggml-vocab-qwen35.gguf").fields
    words = fields["tokenizer.ggml.tokens"].contents()[:QWEN2_WORDS]
    words += [SPECIAL.get(i, f"[{i}]") for i in range(len(words), max(SPECIAL) + 1)]
    merges = [tuple(m.split(" ")) for m in fields["tokenizer.ggml.merges"].contents()]
    tokenizer = tiny.empty_tokenizer("qwen35")
    tokenizer.model = models.BPE({word: i for i, word in enumerate(words)}, merges)
    tokenizer.add_tokens(
        [AddedToken(t, special="|" in t, normalized=False) for t in SPECIAL.values()]
    )
    tokenizer.save(str(folder / "tokenizer.json"))
    template = (llama.folder / "models/templates/Qwen3.5-4B.jinja").read_text()
    settings = tiny.QWEN_TOKENIZER | {"chat_template": template}
    write_json(folder / "tokenizer_config.json", settings)


def write_folder(llama: LlamaCpp, folder: Path) -> None:
    write_json(folder / "config.json", config())
    write_json(folder / "preprocessor_config.json", tiny.QWEN_PICTURES)
    write_tokenizer(llama, folder)
    torch.manual_seed(1)
    tensors = {}
    for name, tensor in tiny.skeleton(folder):
        shape = list(tensor.shape)
        mean, spread = tiny.distribution(tiny.QWEN35, name, shape)
        tensors[name] = torch.normal(float(mean), spread, shape).bfloat16()
        if "embed_tokens" in name:
            tensors[name][QWEN2_WORDS:] /= 8  # replies keep to real words, and go on
    save_file(tensors, folder / "model.safetensors", {"format": "pt"})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("llama_cpp", type=Path, help="its source, built in build/")
    parser.add_argument("out", type=Path, help="the folder to write to")
    arguments = parser.parse_args()
    llama, out = LlamaCpp(arguments.llama_cpp), arguments.out.resolve()
    out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch) / "Qwen3.5-0.8B-synthetic"
        write_folder(llama, folder)

        def convert(path: Path, *options: str) -> Path:
            # The published files keep their matrices apart.
            return llama.convert(
                folder, path, *options, split_rule="qwen35", joined=False
            )

        convert(out / "mmproj-qwen35-0.8b-f16.gguf", "--outtype", "f16", "--mmproj")
        full = convert(folder / "full.gguf", "--outtype", "bf16", "--no-mtp")
        llama.tool("llama-quantize", full, out / "qwen35-0.8b-Q4_K_M.gguf", "Q4_K_M")


if __name__ == "__main__":
    main()
