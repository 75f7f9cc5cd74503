"""Applies an edit that `patchsweep export-edit` wrote to a transformers model, through forward hooks.

torch and safetensors are imported inside the functions, so that the rest of the package needs neither.
"""

import filecmp
import json
import operator
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, Literal

from patchsweep.errors import InputError

FORMAT = 1
# A module's name ends in the list of blocks, the layer, and any path within the block: "layers.3.mlp".
MODULE_NAME = re.compile(r"(?P<blocks>\w+)\.\d+\.?(?P<within>.*)")
OTHER_TOWER = re.compile("vision|visual|audio")


@contextmanager
def edited(
    model: Any, folder: str | os.PathLike[str], *, tokens: Iterable[int] | Literal["all"] | None = None
) -> Iterator[Any]:
    """Applies an exported edit to a transformers model until the `with` block ends, and yields the model.

    `folder` is what `patchsweep export-edit` wrote. The model's weights are not changed.

    An edit that acted on every token in its run needs no more. Any other edit needs `tokens`, since a hook
    cannot see where a prompt ends or where a value was inserted. Give the positions to edit, counted from 0,
    or "all" to edit every token although the run did not.
    """
    folder = Path(folder)
    record, tensors = _read_edit(folder)
    positions = _choose_positions(record, tokens)
    _check_family_and_width(model, record, width=tensors["directions"].shape[-1])
    decoder, modules = _find_modules(model, record)
    if _was_loaded_with_edit(model, folder, record) or _has_folded_weights(modules, folder, record):
        raise InputError(
            "this model was written with --checkpoint, so its weights already hold the edit, and hooks "
            "would apply it twice; use the model as it is"
        )

    if record.get("adapter") and _has_adapter(modules, folder, record):
        raise InputError(
            "this model has the folder's adapter, which is the same edit, so hooks would apply it twice; "
            "use the model as it is"
        )

    with ExitStack() as hooks:
        if positions is not None:
            hooks.enter_context(decoder.register_forward_pre_hook(positions.start_pass, with_kwargs=True))
        for index, module in enumerate(modules):
            layer = {name: tensor[index] for name, tensor in tensors.items()}
            hook = _LayerEdit(layer, record["scale"], positions)
            # The edit goes first, so that other hooks on the module see the edited activation.
            hooks.enter_context(module.register_forward_hook(hook, prepend=True))
        yield model


class _Positions:
    """Tells which tokens of the current forward pass are to be edited."""

    def __init__(self, chosen: list[int]) -> None:
        self.chosen = chosen
        self.position_ids: Any = None
        self.cached_tokens = 0

    def start_pass(self, _module: Any, _args: Any, kwargs: dict[str, Any]) -> None:
        cache = kwargs.get("past_key_values")
        self.position_ids = kwargs.get("position_ids")
        self.cached_tokens = 0 if cache is None else int(cache.get_seq_length())

    def mask_for(self, activation: Any) -> Any:
        import torch

        positions = self.position_ids
        if positions is None:
            positions = self.cached_tokens + torch.arange(activation.shape[-2])
        chosen = torch.tensor(self.chosen, dtype=torch.long, device=activation.device)
        return torch.isin(positions.to(activation.device), chosen).unsqueeze(-1)


class _LayerEdit:
    """A forward hook that turns an activation x into x - scale * sum((reader . x - value) * direction)."""

    def __init__(self, tensors: dict[str, Any], scale: float, positions: _Positions | None) -> None:
        self.tensors = tensors
        self.scale = scale
        self.positions = positions

    def __call__(self, _module: Any, _inputs: Any, output: Any) -> Any:
        if isinstance(output, tuple):
            return (self.apply(output[0]), *output[1:])
        return self.apply(output)

    def apply(self, activation: Any) -> Any:
        import torch

        self.tensors = {name: tensor.to(activation.device) for name, tensor in self.tensors.items()}
        # A reading is a small difference of large sums, so it needs float32. A matrix product is avoided,
        # because autocast would narrow it again.
        before = activation.to(torch.promote_types(activation.dtype, torch.float32))
        after = before
        for index, direction in enumerate(self.tensors["directions"]):
            reading = (before * self.tensors["readers"][index]).sum(-1, keepdim=True)
            after = after - self.scale * (reading - self.tensors["values"][index]) * direction
        if self.positions is not None:
            after = torch.where(self.positions.mask_for(activation), after, before)
        return after.to(activation.dtype)


def _read_edit(folder: Path) -> tuple[dict[str, Any], dict[str, Any]]:
    from safetensors import SafetensorError
    from safetensors.torch import load_file

    for name in ("edit.json", "edit.safetensors"):
        if not (folder / name).is_file():
            raise InputError(f"{folder} has no {name}; name a folder that `patchsweep export-edit` wrote")
    try:
        record = json.loads((folder / "edit.json").read_bytes())
        version = record["format"]
        tensors = load_file(folder / "edit.safetensors")
    except (ValueError, KeyError, TypeError, SafetensorError) as error:
        raise InputError(f"the edit in {folder} cannot be read ({error!r}); export it again") from error
    if version != FORMAT:
        raise InputError(f"the edit in {folder} has format {version}; upgrade patchsweep to read it")
    if "layers" not in record.get("model", ()):
        raise InputError(f"edit.json in {folder} does not give the model's depth; export the edit again")
    layers = {name: len(tensor) for name, tensor in tensors.items()}
    if layers != dict.fromkeys(("directions", "readers", "values"), len(record.get("modules", ()))):
        raise InputError(f"edit.json and edit.safetensors in {folder} do not match; export the edit again")
    return record, tensors


def _choose_positions(record: dict[str, Any], tokens: Iterable[int] | str | None) -> _Positions | None:
    """None stands for every token."""
    if tokens is None:
        if record["every_token"]:
            return None
        raise InputError(
            f"in its run, this edit acted only on these tokens: {record['tokens']}. A hook cannot find them "
            'in a new text. Give their positions, as in tokens=[8], or give tokens="all" to edit every token.'
        )
    if isinstance(tokens, str) and tokens == "all":
        return None
    try:
        chosen = [operator.index(position) for position in tokens]  # type: ignore[arg-type]
    except TypeError:
        raise InputError(f'tokens must be "all" or a list of positions, not {tokens!r}') from None
    if any(position < 0 for position in chosen):
        raise InputError("a hook cannot see where the prompt ends, so count the positions in tokens from 0")
    return _Positions(chosen)


def _check_family_and_width(model: Any, record: dict[str, Any], width: int) -> None:
    if not hasattr(model, "named_modules") or not hasattr(model, "config"):
        raise InputError(f"edited needs a transformers model, not a {type(model).__name__}")
    config = model.config.get_text_config()
    made_for = record["model"]
    # A language model is the same with and without its vision tower.
    families = {own.model_type.removesuffix("_text") for own in (model.config, config)}
    if made_for["family"].removesuffix("_text") not in families:
        raise InputError(
            f"the edit was made for {made_for['name']}, of the family {made_for['family']}, "
            f"but this model's family is {config.model_type}"
        )
    if config.hidden_size != width:
        raise InputError(
            f"the edit was made for {made_for['name']}, whose width is {width}, "
            f"but this model's width is {config.hidden_size}"
        )


def _find_modules(model: Any, record: dict[str, Any]) -> tuple[Any, list[Any]]:
    """Returns the decoder, which holds the blocks, and the module to hook in each of the edit's layers.

    PEFT, torch.compile and a vision tower each change how a module's name starts, so only its end is used.
    """
    first_name = record["modules"][0]
    parts = MODULE_NAME.search(first_name)
    missing = InputError(f"this model has no module like {first_name}, which the edit acts on")
    if parts is None:
        raise missing
    paths = [name.split(".") for name, _ in model.named_modules() if not OTHER_TOWER.search(name)]
    path = next((path for path in paths if path[-1] == parts["blocks"]), None)
    if path is None:
        raise missing
    decoder = model.get_submodule(".".join(path[:-1]))
    blocks = decoder.get_submodule(path[-1])
    if len(blocks) != record["model"]["layers"] or max(record["layers"]) >= len(blocks):
        raise InputError(
            f"the edit was made for {record['model']['name']}, which has another number of layers than this "
            f"model's {len(blocks)}"
        )
    # The path within a block may differ from layer to layer, as between Qwen3.5's two kinds.
    inner_paths = [next(MODULE_NAME.finditer(name))["within"] for name in record["modules"]]
    places = zip(record["layers"], inner_paths, strict=True)
    try:
        return decoder, [blocks[layer].get_submodule(within) for layer, within in places]
    except AttributeError:
        raise missing from None


def _was_loaded_with_edit(model: Any, folder: Path, record: dict[str, Any]) -> bool:
    """Whether the model came from a folder into which this same edit was written with --checkpoint."""
    origin = Path(model.config.name_or_path)
    if not model.config.name_or_path or not (origin / "edit.safetensors").is_file():
        return False
    origin_record, _ = _read_edit(origin)
    has_same_vectors = filecmp.cmp(origin / "edit.safetensors", folder / "edit.safetensors", shallow=False)
    acts_alike = all(origin_record[key] == record[key] for key in ("modules", "scale"))
    return has_same_vectors and acts_alike and origin_record["folded"] is True


def _has_adapter(modules: list[Any], folder: Path, record: dict[str, Any]) -> bool:
    """Whether PEFT has loaded the adapter that the folder holds beside the edit's vectors."""
    import torch
    from safetensors.torch import load_file

    loaded = getattr(modules[0], "lora_B", None)
    if loaded is None or not (folder / "adapter_model.safetensors").is_file():
        return False
    name = f"base_model.model.{record['modules'][0]}.lora_B.weight"
    own = load_file(folder / "adapter_model.safetensors")[name]
    return any(torch.equal(each.weight, own.to(each.weight)) for each in loaded.values())


def _has_folded_weights(modules: list[Any], folder: Path, record: dict[str, Any]) -> bool:
    """Whether the folder is a checkpoint whose edited projections the model has, wherever it came from."""
    import torch
    from safetensors import safe_open

    if not record["folded"] or not (folder / "model.safetensors").is_file():
        return False
    with safe_open(folder / "model.safetensors", framework="pt") as checkpoint:
        stored_names = checkpoint.keys()
        for name, module in zip(record["modules"], modules, strict=True):
            ending = next(MODULE_NAME.finditer(name))[0]
            for stored_name in stored_names:
                owner, _, parameter = stored_name.rpartition(".")
                if not owner.endswith(ending):
                    continue
                own = getattr(module, parameter, None)
                if own is None or own.is_meta:
                    return False
                if not torch.equal(checkpoint.get_tensor(stored_name).to(own), own):
                    return False
    return True
