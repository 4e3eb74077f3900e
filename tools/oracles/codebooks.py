"""Writes the codebooks of the IQ weight types, from the gguf package."""

from typing import Any

import numpy as np
from common import ROOT
from gguf import quants

GRIDS = ["IQ1_M", "IQ2_XXS", "IQ2_XS", "IQ2_S", "IQ3_XXS", "IQ3_S"]


def record() -> None:
    books: dict[str, Any] = {"IQ4_NL": quants.IQ4_NL.kvalues}
    for name in GRIDS:
        kind = getattr(quants, name)
        kind.init_grid()
        books[name] = kind.grid
    for name, book in books.items():
        np.array(book, np.int8).tofile(ROOT / f"engine/quant/codebooks/{name}.i8")
