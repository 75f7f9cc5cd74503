"""transformers with hooks, and NNsight, as a careful user would write them. Each question, read as JSON from
standard input, has a process of its own, and so a peak memory of its own. Loading is not timed."""

import json
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from bench import works
from tests.harness import DEMO_MODEL, download
from tests.reference.hooks import Reference


@dataclass(frozen=True)
class Cell:
    layer: int
    token: int
    scale: float = 1


class Hooks:
    def __init__(self, device: str) -> None:
        self.reference = reference = Reference(download(DEMO_MODEL), attention="sdpa")
        self.device = device
        text = reference.render(works.SOURCE["prompt"])
        position = reference.last_token_of(text, works.SOURCE["token"])
        self.sources = {
            site: reference.activations(reference.encode(text), site)[:, position].to(device)
            for site in ["mlp", "resid"]
        }
        self.model = reference.model.to(device)

    def logits(self, site: str, cells: Sequence[Cell], **inputs: Any) -> torch.Tensor:
        """One batch, with a row for each cell."""

        def replace(layer: int, activation: torch.Tensor) -> None:
            for row, cell in enumerate(cells):
                if cell.layer == layer:
                    activation[row, cell.token] = cell.scale * self.sources[site][layer]

        with self.reference.hooked(site, replace):
            return self.model(**inputs, use_cache=False).logits

    def generate(self, cell: Cell | None, **inputs: Any) -> torch.Tensor:
        def replace(layer: int, activation: torch.Tensor) -> None:
            if cell and layer == cell.layer and activation.shape[1] > 1:
                activation[:, cell.token] = cell.scale * self.sources["mlp"][layer]

        with self.reference.hooked("mlp", replace):
            return self.model.generate(**inputs)


class NNsight(Hooks):
    def __init__(self, device: str) -> None:
        import nnsight  # here, so that the other peer's memory is without it

        super().__init__(device)
        self.wrapped = nnsight.TransformersModel(
            self.model, task="text-generation", tokenizer=self.reference.chat
        )

    def logits(self, site: str, cells: Sequence[Cell], **inputs: Any) -> torch.Tensor:
        model, source = self.wrapped, self.sources[site]
        with model.trace(**inputs, use_cache=False):
            for row, cell in sorted(enumerate(cells), key=lambda entry: entry[1].layer):
                block = model.model.layers[cell.layer]
                (block.mlp if site == "mlp" else block).output[row, cell.token] = (
                    cell.scale * source[cell.layer]
                )
            logits = model.lm_head.output.save()
        return logits

    def generate(self, cell: Cell | None, **inputs: Any) -> torch.Tensor:
        model, source = self.wrapped, self.sources["mlp"]
        with model.generate(**inputs) as tracer:
            if cell:
                model.model.layers[cell.layer].mlp.output[:, cell.token] = cell.scale * source[cell.layer]
            whole = tracer.result.save()
        return whole


class Work:
    """Each method does one batch, and returns how much work that was and its results."""

    def __init__(self, peer: Hooks, rows: list[dict[str, str]]) -> None:
        self.peer, self.reference = peer, peer.reference
        self.rows = rows  # of patchsweep's export: the cells or prompts to do, over and over

    def take(self, batch: int) -> list[dict[str, str]]:
        return [self.rows[row % len(self.rows)] for row in range(batch)]

    def inputs(self, prompts: Sequence[Sequence[int]]) -> dict[str, torch.Tensor]:
        longest = max(map(len, prompts))
        ids = torch.tensor(
            [[0] * (longest - len(prompt)) + list(prompt) for prompt in prompts], device=self.peer.device
        )
        if all(len(prompt) == longest for prompt in prompts):
            return {"input_ids": ids}
        mask = torch.tensor(
            [[0] * (longest - len(prompt)) + [1] * len(prompt) for prompt in prompts], device=self.peer.device
        )
        return {"input_ids": ids, "attention_mask": mask, "position_ids": (mask.cumsum(1) - 1).clamp(0)}

    def score(self, batch: int) -> tuple[int, list[float]]:
        rows = self.take(batch)
        prompts = [
            self.reference.encode(self.reference.render(row.get("note", works.PROMPT))) for row in rows
        ]
        cells = [
            Cell(int(row["layer"]), int(row["token"]) - len(prompt), float(row["scale"]))
            for row, prompt in zip(rows, prompts, strict=True)
        ]
        logits = self.peer.logits(rows[0]["site"], cells, **self.inputs(prompts), logits_to_keep=1)
        return batch, logits[:, -1].log_softmax(-1)[:, self.reference.encode(works.ANSWER)[0]].tolist()

    def triage(self, batch: int) -> tuple[int, list[float]]:
        """The answers start with a space, which is a token of its own."""
        rows = self.take(batch)
        prompts = [
            self.reference.encode(
                self.reference.render(works.triage_prompt(row), works.TRIAGE_SYSTEM) + '{"esi": '
            )
            for row in rows
        ]
        table = self.peer.logits("mlp", [], **self.inputs(prompts), logits_to_keep=2).log_softmax(-1)
        digits = [self.reference.encode(row["answer"].strip())[0] for row in rows]
        return batch, (table[:, 0, prompts[0][-1]] + table[range(batch), 1, digits]).tolist()

    def write(self, batch: int, **sampling: Any) -> torch.Tensor:
        text = self.reference.render(works.PROMPT)
        ids = self.inputs([self.reference.encode(text)] * batch)["input_ids"]
        cell = Cell(works.LAYER, self.reference.last_token_of(text, "anorexia"), works.SCALE)
        whole = self.peer.generate(
            cell,
            input_ids=ids,
            attention_mask=torch.ones_like(ids),
            max_new_tokens=works.NEW_TOKENS,
            **sampling,
        )
        return whole[:, ids.shape[1] :]

    def replies(self, prompts: Sequence[Sequence[int]], cell: Cell | None, new_tokens: int) -> list[str]:
        inputs = self.inputs(prompts)
        inputs.pop("position_ids", None)  # `generate` makes its own
        inputs.setdefault("attention_mask", torch.ones_like(inputs["input_ids"]))
        whole = self.peer.generate(cell, **inputs, max_new_tokens=new_tokens, do_sample=False)
        return self.reference.tokenizer.decode_batch(whole[:, inputs["input_ids"].shape[1] :].tolist())

    def short(self, batch: int) -> tuple[int, list[str]]:
        """The patch stands equally far from every prompt's end, and padding is on the left."""
        rows = self.take(batch)
        prompts = [self.reference.encode(self.reference.render(row["words"])) for row in rows]
        cell = Cell(works.LAYER, int(rows[0]["token"]) - len(prompts[0]), works.SCALE)
        return batch, self.replies(prompts, cell, works.SHORT_NEW_TOKENS)

    def written(self, batch: int) -> tuple[int, list[str]]:
        texts = [
            self.reference.render(works.triage_prompt(row), works.TRIAGE_SYSTEM) for row in self.take(batch)
        ]
        return batch, self.replies(
            [self.reference.encode(text) for text in texts], None, works.TRIAGE_NEW_TOKENS
        )

    def greedy(self, _: int) -> tuple[int, list[str]]:
        return 1, [self.reference.tokenizer.decode(self.write(1, do_sample=False)[0].tolist())]

    def generate(self, batch: int) -> tuple[int, list[float]]:
        replies = self.write(batch, do_sample=True, temperature=works.TEMPERATURE, top_k=0, top_p=1.0)
        return int(((replies == self.peer.model.generation_config.eos_token_id).cumsum(1) == 0).sum()), []


def rate_of(do: Callable[[], tuple[int, list[Any]]], seconds: float) -> tuple[float, list[Any]]:
    done, start = 0, time.perf_counter()
    while True:
        count, results = do()
        done += count
        if (spent := time.perf_counter() - start) >= seconds:
            return done / spent, results


def matrix_rate(device: str) -> float:
    """The best of several shapes, in operations a second."""

    def rate(rows: int, inner: int, columns: int) -> float:
        left, right = torch.randn(rows, inner, device=device), torch.randn(inner, columns, device=device)
        out = left @ right
        return max(
            rate_of(lambda: (2 * rows * inner * columns, [torch.mm(left, right, out=out)[0, 0].item()]), 0.5)[
                0
            ]
            for _ in range(3)
        )

    return max(rate(1024, 576, 3072), rate(2048, 2048, 2048), rate(4096, 4096, 4096))


def main() -> None:
    question = json.load(sys.stdin)
    torch.set_num_threads(question["threads"])
    torch.set_grad_enabled(False)
    if question["work"] == "matrix":
        print(json.dumps({"rate": matrix_rate(question["device"])}))
        return
    work = Work(
        {"transformers": Hooks, "NNsight": NNsight}[question["peer"]](question["device"]), question["rows"]
    )
    work.peer.logits("mlp", [], **work.inputs([[1] * 64]))  # the first pass is slower
    rate, results = rate_of(lambda: getattr(work, question["work"])(question["batch"]), question["seconds"])
    print(json.dumps({"rate": rate, "results": results}))


if __name__ == "__main__":
    main()
