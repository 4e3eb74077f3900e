"""Places and plumbing that the recorders share."""

import json
import subprocess
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
DATA = ROOT / "internal/testmodels/testdata"

Json = dict[str, Any]


def run(*command: object) -> str:
    """Run a program in the repository's root and return all that it printed."""
    words = [str(word) for word in command]
    done = subprocess.run(
        words, cwd=ROOT, text=True, errors="replace", capture_output=True, check=False
    )
    if done.returncode != 0:
        raise RuntimeError(f"{' '.join(words)} failed:\n{done.stderr[-3000:]}")
    return done.stdout + done.stderr


def write_json(path: Path, value: Json | list[Json]) -> None:
    """Write a line per top-level entry, so that a change shows where it is."""
    if isinstance(value, dict):
        lines = [f"{json.dumps(k)}: {json.dumps(v)}" for k, v in value.items()]
    else:
        lines = [json.dumps(entry) for entry in value]
    opening, closing = "{}" if isinstance(value, dict) else "[]"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(opening + "\n" + ",\n".join(lines) + "\n" + closing + "\n")
