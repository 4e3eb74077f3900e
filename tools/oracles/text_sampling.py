"""Records the distributions that transformers samples from under various settings.

Run from anywhere: python tools/oracles/text_sampling.py
"""

import torch
from common import ROOT, Json, write_json
from transformers import (
    LogitsProcessorList,
    MinPLogitsWarper,
    RepetitionPenaltyLogitsProcessor,
    TemperatureLogitsWarper,
    TopKLogitsWarper,
    TopPLogitsWarper,
)

VOCABULARY = 40
NEUTRAL: Json = {
    "temperature": 1.0,
    "topK": 0,
    "topP": 1.0,
    "minP": 0.0,
    "repetitionPenalty": 1.0,
}
CHANGES: list[Json] = [
    {},
    {"temperature": 1.7},
    {"topK": 5},
    {"topP": 0.3},
    {"topP": 0.8, "temperature": 1.5},
    {"minP": 0.2},
    {"repetitionPenalty": 1.6},
    {"repetitionPenalty": 0.7, "topK": 3},
    {
        "temperature": 2.0,
        "topK": 12,
        "topP": 0.9,
        "minP": 0.1,
        "repetitionPenalty": 1.3,
    },
    {"temperature": 2.0, "topP": 0.7, "minP": 0.3, "repetitionPenalty": 1.3},
]


def case(settings: Json) -> Json:
    logits = (1.5 * torch.randn(1, VOCABULARY) - 1).round(decimals=3)
    ranked = logits[0].argsort(descending=True).tolist()
    prompt, reply = [ranked[0], ranked[20]], [ranked[2], ranked[2], ranked[15]]
    steps = LogitsProcessorList(
        [
            RepetitionPenaltyLogitsProcessor(settings["repetitionPenalty"]),
            TemperatureLogitsWarper(settings["temperature"]),
            TopKLogitsWarper(settings["topK"] or VOCABULARY),
            TopPLogitsWarper(settings["topP"]),
            MinPLogitsWarper(settings["minP"]),
        ]
    )
    shaped = steps(torch.tensor([prompt + reply]), logits.clone())
    return {
        "settings": settings,
        "prompt": prompt,
        "reply": reply,
        "logits": [round(logit, 3) for logit in logits[0].tolist()],
        "probabilities": [round(p, 7) for p in shaped[0].softmax(0).tolist()],
    }


if __name__ == "__main__":
    torch.manual_seed(1)
    cases = [case(NEUTRAL | change) for change in CHANGES]
    write_json(ROOT / "engine/sample/testdata/distributions.json", cases)
