"""Draws the test pictures, and finds the photo."""

import json
import random
from pathlib import Path

from common import DATA, run
from PIL import Image, ImageDraw, ImageFont

# These two match internal/testmodels/outside.go.
PHOTO = "photo"
IMAGE_MODULE = "golang.org/x/image@v0.49.0"

SHAPES = {
    "shapes-wide.png": (352, 192),
    "shapes-tall.png": (224, 320),
    "shapes-odd.png": (333, 250),
    "shapes-square.png": (96, 96),
}


def module_file(name: str) -> Path:
    listing = run("go", "mod", "download", "-json", IMAGE_MODULE)
    return Path(json.loads(listing)["Dir"]) / name


def load(name: str) -> Image.Image:
    path = module_file("testdata/yellow_rose.png") if name == PHOTO else DATA / name
    picture = Image.open(path).convert("RGBA")
    white = Image.new("RGBA", picture.size, "white")
    return Image.alpha_composite(white, picture).convert("RGB")


def sign(size: tuple[int, int], words: str, letter_height: int) -> Image.Image:
    picture = Image.new("RGB", size, (150, 190, 225))
    draw = ImageDraw.Draw(picture)
    width, height = size
    board = (30, 50, width - 30, height - 50)
    draw.rounded_rectangle(board, 24, "white", (170, 30, 30), 12)
    font = ImageFont.truetype(
        module_file("font/gofont/ttfs/Go-Bold.ttf"), letter_height
    )
    draw.text((width / 2, height / 2), words, "black", font, "mm", 24, "center")
    return picture


def shapes(name: str) -> Image.Image:
    """Overlapping shapes, so that no two patches are alike and none is symmetric."""
    dice = random.Random(name)
    width, height = SHAPES[name]
    picture = Image.new("RGB", (width, height), "grey")
    draw = ImageDraw.Draw(picture)
    for _ in range(width * height // 250):
        x, y = dice.randrange(-20, width), dice.randrange(-20, height)
        box = (x, y, x + dice.randrange(8, 48), y + dice.randrange(8, 48))
        colour = tuple(dice.randrange(256) for _ in range(3))
        (draw.ellipse if dice.random() < 0.6 else draw.rectangle)(box, colour)
    return picture


def record() -> None:
    DATA.mkdir(parents=True, exist_ok=True)
    sign((512, 512), "OPEN\nDAILY", 120).save(DATA / "sign.png")
    sign((800, 320), "FRESH BREAD", 96).save(DATA / "sign-wide.png")
    for name in SHAPES:
        shapes(name).save(DATA / name)
