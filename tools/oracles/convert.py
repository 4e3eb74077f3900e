"""Runs llama.cpp's converter on a folder whose vocabulary it does not know.

usage: convert.py LLAMA_CPP SPLIT_RULE joined|apart CONVERTER_ARGUMENTS...
"""

import importlib
import runpy
import sys
from typing import Any


def main() -> None:
    folder, split_rule, layout, *arguments = sys.argv[1:]
    sys.path[:0] = [folder, f"{folder}/gguf-py"]
    # The converter recognises a split rule only by the ids of a published vocabulary.
    base: Any = importlib.import_module("conversion.base")
    base.TextModel.get_vocab_base_pre = lambda *_: split_rule
    if layout == "apart":
        qwen: Any = importlib.import_module("conversion.qwen")
        qwen.Qwen3_5TextModel._SHARED_INPUT_MERGES = ()
    sys.argv[1:] = arguments
    runpy.run_path(f"{folder}/convert_hf_to_gguf.py", run_name="__main__")


if __name__ == "__main__":
    main()
