"""Records the tests' expected values. README.md says what each part is."""

import argparse
import runpy
import tempfile
from collections.abc import Callable
from pathlib import Path

import blocks
import cases
import codebooks
import files
import pictures
import rebuilt
import tiny
import torch
import transformers
from llama_cpp import LlamaCpp

Part = Callable[[LlamaCpp, Path], object]


def script(name: str) -> Part:
    return lambda *_: runpy.run_module(name, run_name="__main__")


PARTS: dict[str, Part] = {
    "pictures": lambda *_: pictures.record(),
    "models": lambda *_: tiny.record(),
    "tiny": lambda _, scratch: cases.record_tiny(scratch),
    "real": lambda *_: cases.record_real(),
    "converted": files.record_converted,
    "quantised": files.record_quantised,
    "rebuilt": rebuilt.record_converted,
    "mixed": rebuilt.record_mixed,
    "perplexity": files.record_perplexity,
    "blocks": lambda llama, _: blocks.record(llama),
    "codebooks": lambda *_: codebooks.record(),
    "tokens": script("text_tokens"),
    "chats": script("text_chats"),
    "sampling": script("text_sampling"),
    "resizing": script("text_pictures"),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("llama_cpp", type=Path, help="its source, built in build/")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    arguments = parser.parse_args()
    torch.set_grad_enabled(False)
    torch.set_num_threads(1)  # sums then come in one order on any number of cores
    transformers.logging.set_verbosity_error()
    with tempfile.TemporaryDirectory() as scratch:
        for part in arguments.only:
            PARTS[part](LlamaCpp(arguments.llama_cpp), Path(scratch))


if __name__ == "__main__":
    main()
