"""The draft (MTP) layer, which transformers ignores, made of its own layers.

Cell i pairs the trunk's state at token i with the embedding of token i + 1, or the
picture row there, and takes the position of token i.
"""

import copy
from typing import Any

import torch
import transformers
from common import Json


def network(trunk_config: Any) -> Any:
    """A text model of one attention layer, with the tensors that follow "mtp."."""
    config = copy.deepcopy(trunk_config)
    config.num_hidden_layers, config.layer_types = 1, config.layer_types[-1:]
    config.ple_layer_ids = []
    model: Any = transformers.AutoModel.from_config(
        config, dtype=torch.float32, attn_implementation="eager"
    )
    del model.embed_tokens
    width, norm = config.hidden_size, type(model.layers[0].self_attn.q_norm)
    model.pre_fc_norm_embedding = norm(width)
    if hasattr(config, "hc_count"):
        model.pre_fc_norm_hidden = norm(config.hc_count * width, group_size=width)
        model.fc_embedding = torch.nn.Linear(width, width, bias=False)
        model.fc_hidden = torch.nn.Linear(width, width, bias=False)
    else:
        model.pre_fc_norm_hidden = norm(width)
        model.fc = torch.nn.Linear(2 * width, width, bias=False)
    return model.eval()


def final_state(text: Any, **inputs: Any) -> tuple[torch.Tensor, torch.Tensor]:
    """What a draft takes from a text model, and what the head takes."""
    if not hasattr(text, "hyper_connection_mixer"):
        normed = text(**inputs, use_cache=False).last_hidden_state
        return normed, normed
    streams: list[torch.Tensor] = []
    mixer = text.hyper_connection_mixer
    with mixer.register_forward_pre_hook(lambda _, x: streams.append(x[0])):
        mixed = text(**inputs, use_cache=False).last_hidden_state
    return streams[0], mixed


class Draft:
    def __init__(self, model: Any, weights: dict[str, torch.Tensor]) -> None:
        self.model, self.trunk = model, model.model.language_model
        self.layer = network(self.trunk.config)
        self.layer.load_state_dict(weights)

    def trunk_inputs(self, inputs: Json) -> Json:
        """A prompt's embeddings, with its pictures' rows, and its three positions."""
        seen: Json = {}
        with self.trunk.register_forward_pre_hook(
            lambda _, __, named: seen.update(named), with_kwargs=True
        ):
            self.model.model.rope_deltas = None
            self.model.model(**inputs, use_cache=False)
        if seen["position_ids"] is None:
            count = inputs["input_ids"].shape[1]
            seen["position_ids"] = torch.arange(count).expand(3, 1, -1)
        kept = ("inputs_embeds", "position_ids", "ple_input_ids")
        return {name: seen[name] for name in kept if name in seen}

    def run(
        self, states: torch.Tensor, embeddings: torch.Tensor, positions: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor]:
        layer = self.layer
        embeddings = layer.pre_fc_norm_embedding(embeddings)
        states = layer.pre_fc_norm_hidden(states)
        if hasattr(layer, "fc"):
            joined = layer.fc(torch.cat([embeddings, states], -1))
            return final_state(layer, inputs_embeds=joined, position_ids=positions)
        streams = layer.fc_hidden(states.unflatten(-1, (layer.config.hc_count, -1)))
        streams = (streams + layer.fc_embedding(embeddings)[:, :, None]).flatten(-2)
        # The text model would start every stream from the same values.
        with layer.layers[0].register_forward_pre_hook(lambda *_: streams):
            return final_state(layer, inputs_embeds=embeddings, position_ids=positions)

    def generate(
        self, inputs: Json, token: int, steps: int, forced: list[int] | None = None
    ) -> torch.Tensor:
        """The log-probabilities of the drafts that follow a prompt and one token."""
        prompt = self.trunk_inputs(inputs)
        states, _ = final_state(self.trunk, **prompt)
        embeddings, positions = prompt["inputs_embeds"][:, 1:], prompt["position_ids"]
        rows = []
        for step in range(steps):
            following = self.trunk.embed_tokens(torch.tensor([[token]]))
            embeddings = torch.cat([embeddings, following], 1)
            drafted, normed = self.run(states, embeddings, positions)
            rows.append(self.model.lm_head(normed[0, -1]).log_softmax(-1))
            token = forced[step] if forced else int(rows[-1].argmax())
            states = torch.cat([states, drafted[:, -1:]], 1)
            positions = torch.cat([positions, positions[..., -1:] + 1], -1)
        return torch.stack(rows)
