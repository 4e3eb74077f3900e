"""Runs llama.cpp's converter on a folder whose vocabulary it does not know.

usage: convert.py LLAMA_CPP SPLIT_RULE joined|apart CONVERTER_ARGUMENTS...
"""

import copy
import importlib
import json
import runpy
import sys
from pathlib import Path
from typing import Any


def main() -> None:
    folder, split_rule, layout, *arguments = sys.argv[1:]
    sys.path[:0] = [folder, f"{folder}/gguf-py"]
    # The converter recognises a split rule only by the ids of a published vocabulary.
    base: Any = importlib.import_module("conversion.base")
    base.TextModel.get_vocab_base_pre = lambda *_: split_rule
    flash_next: Any = importlib.import_module("conversion.qwen4exp")
    if layout == "apart":
        qwen: Any = importlib.import_module("conversion.qwen")
        qwen.Qwen3_5TextModel._SHARED_INPUT_MERGES = ()
        flash_next.Qwen4ExpTextModel._SHARED_INPUT_MERGES = ()
    # transformers renames Flash-Next's attention layers, and the converter would then
    # write them as dense.
    config = json.loads(Path(arguments[0], "config.json").read_text())
    if config["model_type"] == "qwen4_exp":
        base.ModelBase.load_hparams = staticmethod(
            lambda *_, **__: copy.deepcopy(config)
        )
    sys.argv[1:] = arguments
    runpy.run_path(f"{folder}/convert_hf_to_gguf.py", run_name="__main__")


if __name__ == "__main__":
    main()
