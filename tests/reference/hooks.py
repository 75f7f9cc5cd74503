"""Activation patching the plain way: transformers, eager attention, forward hooks, nothing shared."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from tokenizers import Tokenizer
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForImageTextToText, AutoTokenizer

SITES = ["attn", "attn_added", "mlp", "mlp_added", "resid"]


def auto_class_of(config: Any) -> Any:
    """It loads the whole checkpoint, with any parts that read images."""
    return AutoModelForImageTextToText if hasattr(config, "vision_config") else AutoModelForCausalLM


def stacked(layers: Sequence[torch.Tensor]) -> torch.Tensor:
    """Heads that are narrower than another layer's are padded with zeros."""
    width = max(own.shape[-1] for own in layers)
    return torch.stack([torch.nn.functional.pad(own, (0, width - own.shape[-1])) for own in layers])


@dataclass(frozen=True)
class Patch:
    site: str
    layers: Sequence[int]
    positions: Sequence[int]
    source: Sequence[int]
    source_position: int
    scale: float = 1
    window: int = 0
    source_layer: int | None = None


@dataclass(frozen=True)
class Edit:
    """Any operation, with its vectors given."""

    site: str
    operation: str
    layers: Sequence[int]
    vector_at: Callable[[int, int], torch.Tensor | None]  # of a layer and a position; None leaves it alone
    scale: float = 1
    value: float = 0

    def apply(self, x: torch.Tensor, vector: torch.Tensor) -> torch.Tensor:
        return {
            "replace": lambda: self.scale * vector,
            "add": lambda: x + self.scale * vector,
            "zero": lambda: torch.zeros_like(x),
            "remove": lambda: x - self.scale * (x @ vector) / (vector @ vector) * vector,
            "set": lambda: (
                x - self.scale * (x @ vector / vector.norm() - self.value) * vector / vector.norm()
            ),
        }[self.operation]()


class Reference:
    def __init__(
        self,
        folder: Path,
        attention: str = "eager",
        dtype: torch.dtype = torch.float32,
        experts: str = "eager",
    ) -> None:
        self.model = auto_class_of(AutoConfig.from_pretrained(folder)).from_pretrained(
            folder, dtype=dtype, attn_implementation=attention, experts_implementation=experts
        )
        self.model.eval().requires_grad_(False)
        self.tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self.chat = AutoTokenizer.from_pretrained(folder)
        base = getattr(self.model.base_model, "language_model", self.model.base_model)
        self.blocks = base.h if hasattr(base, "h") else base.layers

    def render(self, prompt: str, system: str | None = None) -> str:
        if self.chat.chat_template is None:
            return prompt
        messages = [{"role": "system", "content": system}] if system else []
        messages.append({"role": "user", "content": prompt})
        return self.chat.apply_chat_template(messages, tokenize=False, add_generation_prompt=True)

    def encode(self, text: str) -> list[int]:
        return self.tokenizer.encode(text, add_special_tokens=self.chat.chat_template is None).ids

    def last_token_of(self, text: str, span: str) -> int:
        return len(self.encode(text[: text.index(span) + len(span)])) - 1

    def module(self, site: str, layer: int) -> Any:
        block = self.blocks[layer]
        norms_after = hasattr(block, "post_feedforward_layernorm")
        if site == "resid":
            return block
        if site.startswith("mlp"):
            return block.post_feedforward_layernorm if norms_after and site == "mlp_added" else block.mlp
        if norms_after and site == "attn_added":
            return block.post_attention_layernorm
        return next(
            getattr(block, name) for name in ["attn", "self_attn", "linear_attn"] if hasattr(block, name)
        )

    def heads_in(self, layer: int) -> int:
        usual = self.model.config.get_text_config().num_attention_heads
        return int(getattr(self.module("attn", layer), "num_v_heads", usual))

    @contextmanager
    def hooked(self, site: str, use: Callable[[int, torch.Tensor], object]) -> Iterator[None]:
        """Calls `use` with each layer and its activation, [rows, tokens, hidden], which it may change.

        At the site "head" it is [rows, tokens, heads, head_dim].
        """
        with ExitStack() as hooks:
            for layer in range(len(self.blocks)):

                def hook(_module: Any, _inputs: Any, output: Any, layer: int = layer) -> None:
                    use(layer, output[0] if isinstance(output, tuple) else output)

                def input_hook(_module: Any, inputs: Any, layer: int = layer) -> None:
                    use(
                        layer,
                        inputs[0].unflatten(-1, (self.heads_in(layer), -1)) if site == "head" else inputs[0],
                    )

                block = self.blocks[layer]
                if site == "head":
                    parts = dict(self.module("attn", layer).named_children())
                    projection = next(
                        parts[name] for name in ["c_proj", "o_proj", "out_proj"] if name in parts
                    )
                    hooks.enter_context(projection.register_forward_pre_hook(input_hook))
                elif site == "mlp" and hasattr(block, "experts"):
                    # No module of Gemma-4 gives the sum of its experts and its shared MLP.
                    hooks.enter_context(
                        block.post_feedforward_layernorm.register_forward_pre_hook(input_hook)
                    )
                else:
                    hooks.enter_context(self.module(site, layer).register_forward_hook(hook))
            yield

    def activations(self, ids: Sequence[int], site: str) -> torch.Tensor:
        """[layers, tokens, hidden]"""
        seen: list[torch.Tensor] = []
        with self.hooked(site, lambda _, activation: seen.append(activation[0].clone())):
            self.model(torch.tensor([ids]), logits_to_keep=1)
        return stacked(seen)

    @contextmanager
    def edited(self, edit: Edit) -> Iterator[None]:
        """For one text, which may be read in several passes."""
        read = dict.fromkeys(edit.layers, 0)

        def change(layer: int, activation: torch.Tensor) -> None:
            if layer not in read:
                return
            for index, x in enumerate(activation[0]):
                if (vector := edit.vector_at(layer, read[layer] + index)) is not None:
                    x.copy_(edit.apply(x, vector))
            read[layer] += activation.shape[1]

        with self.hooked(edit.site, change):
            yield

    @contextmanager
    def changed(self, site: str, change: Callable[[int, torch.Tensor], torch.Tensor]) -> Iterator[None]:
        """Every token's activation, [rows, tokens, hidden], becomes what `change` makes of it."""
        with self.hooked(site, lambda layer, activation: activation.copy_(change(layer, activation))):
            yield

    def score_text(self, text: str, answer: str) -> float:
        ids = self.encode(text)
        return self.score(ids, self.encode(text + answer)[len(ids) :])

    @contextmanager
    def patched(self, patch: Patch | None) -> Iterator[None]:
        """Patches the first forward pass, which reads the prompt."""
        if patch is None:
            yield
            return
        source = self.activations(patch.source, patch.site)[:, patch.source_position]
        waiting = {
            layer + offset for layer in patch.layers for offset in range(-patch.window, patch.window + 1)
        }

        def replace(layer: int, activation: torch.Tensor) -> None:
            if layer in waiting:
                waiting.remove(layer)
                read_at = layer if patch.source_layer is None else patch.source_layer
                activation[:, list(patch.positions)] = patch.scale * source[read_at]

        with self.hooked(patch.site, replace):
            yield

    def log_probabilities(
        self, ids: Sequence[int], patch: Patch | None = None, last: int = 1
    ) -> torch.Tensor:
        """[last, vocabulary]: of the token after each of the last ones."""
        with self.patched(patch):
            return self.model(torch.tensor([ids]), logits_to_keep=last).logits[0].double().log_softmax(-1)

    def score(self, ids: Sequence[int], answer: Sequence[int], patch: Patch | None = None) -> float:
        table = self.log_probabilities([*ids, *answer[:-1]], patch, last=len(answer))
        return table[range(len(answer)), list(answer)].sum().item()

    def greedy(self, ids: Sequence[int], max_tokens: int, patch: Patch | None = None) -> list[int]:
        """Without the end token."""
        with self.patched(patch):
            prompt = torch.tensor([ids])
            whole = self.model.generate(
                prompt,
                attention_mask=torch.ones_like(prompt),
                do_sample=False,
                max_new_tokens=max_tokens,
                pad_token_id=0,
            )
        reply = whole[0, len(ids) :].tolist()
        return reply[:-1] if reply[-1] == self.model.generation_config.eos_token_id else reply


def spare_copies_of_the_head(model: Any) -> None:
    """With `logits_to_keep`, the head gets a slice that is not contiguous. PyTorch then reads its matrix
    anew for each prompt, or even copies it, which can take most of a pass. A peer that is timed must not."""
    model.lm_head.register_forward_pre_hook(lambda _module, inputs: inputs[0].contiguous())
