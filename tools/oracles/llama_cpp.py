"""Drives a built copy of llama.cpp: its converter, its tools and its libraries."""

import ctypes
import sys
from ctypes import c_char_p, c_float, c_int, c_int64, c_void_p
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from common import Json, run
from numpy.typing import NDArray


class Opaque(ctypes.Structure):
    """Room for a large structure that is only passed from one call to the next."""

    _fields_ = [("words", ctypes.c_uint64 * 64)]


class LlamaCpp:
    def __init__(self, folder: Path) -> None:
        self.folder = folder.resolve()
        self.binaries = self.folder / "build/bin"

    def tool(self, name: str, *arguments: object) -> str:
        return run(self.binaries / name, *arguments)

    def convert(
        self, model: Path, out: Path, *options: str, split_rule: str, joined: bool
    ) -> Path:
        script = Path(__file__).with_name("convert.py")
        layout = "joined" if joined else "apart"
        arguments = [model, "--outfile", out, *options]
        run(sys.executable, script, self.folder, split_rule, layout, *arguments)
        return out

    def function(self, library: str, name: str, result: Any, *arguments: Any) -> Any:
        found = ctypes.CDLL(str(self.binaries / f"lib{library}.so"))[name]
        found.restype, found.argtypes = result, arguments
        return found

    def quantise(
        self, values: NDArray[np.float32], kind: gguf.GGMLQuantizationType
    ) -> NDArray[np.uint8]:
        """One row, by the routine that llama-quantize calls."""
        block, size = gguf.GGML_QUANT_SIZES[kind]
        out = np.empty(len(values) // block * size, np.uint8)
        signature = (c_int, c_void_p, c_void_p, c_int64, c_int64, c_int64, c_void_p)
        call = self.function("ggml-base", "ggml_quantize_chunk", c_int64, *signature)
        call(kind, values.ctypes.data, out.ctypes.data, 0, 1, len(values), None)
        return out

    def log_probs(self, path: Path, case: Json, vocabulary: int) -> NDArray[np.float32]:
        """Each step's log-probabilities, with default settings, on a case's tokens."""

        def call(name: str, result: Any, *arguments: Any) -> Any:
            kinds = [type(argument) for argument in arguments]
            return self.function("llama", f"llama_{name}", result, *kinds)(*arguments)

        call("log_set", None, ignore_log, c_void_p())
        call("backend_init", None)
        settings = call("model_default_params", Opaque)
        name = c_char_p(bytes(path))
        model = c_void_p(call("model_load_from_file", c_void_p, name, settings))
        settings = call("context_default_params", Opaque)
        ctypes.c_uint32.from_buffer(settings).value = 1024  # n_ctx, the first field
        context = c_void_p(call("init_from_model", c_void_p, model, settings))
        rows = []
        for tokens in [case["Prompt"], *([s["Token"]] for s in case["Steps"][:-1])]:
            ids = (c_int * len(tokens))(*tokens)
            batch = call("batch_get_one", Opaque, ctypes.pointer(ids), c_int(len(ids)))
            assert call("decode", c_int, context, batch) == 0
            found = call("get_logits_ith", ctypes.POINTER(c_float), context, c_int(-1))
            logits = np.array(found[:vocabulary], np.float32)
            rows.append(logits - np.logaddexp.reduce(logits))
        call("free", None, context)
        call("model_free", None, model)
        return np.stack(rows)


ignore_log = ctypes.CFUNCTYPE(None, c_int, c_char_p, c_void_p)(lambda *_: None)
