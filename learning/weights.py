"""Weight files: safetensors with a version, the model's kind and its recipe. Reading needs no torch."""

import json
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from ..common.errors import InputError, TagloomError
from ..common.files import replacing

if TYPE_CHECKING:
    import torch

FORMAT = 1


@dataclass(frozen=True, eq=False)
class Weights:
    kind: str
    """The model's name, as `tagloom train` knows it."""
    recipe: dict[str, Any]
    """The fields of the `Recipe` that made them, and so the model's shape."""
    arrays: Mapping[str, NDArray[Any]]
    notes: dict[str, Any]
    """The seed, the step kept and its validation score."""

    @property
    def checksum(self) -> int:
        return _checksum(self.arrays)

    def load_into(self, model: "torch.nn.Module") -> None:
        import torch

        try:
            model.load_state_dict({name: torch.tensor(array) for name, array in self.arrays.items()})
        except RuntimeError as error:
            raise misfit(self.kind) from error


def misfit(kind: str) -> InputError:
    return InputError(f"the {kind} weights do not fit this version's model; train them again")


def write_weights(path: Path, weights: Weights) -> None:
    header = {"format": FORMAT, "kind": weights.kind, "recipe": weights.recipe, "notes": weights.notes}
    # safetensors stores memory as it lies, which would scramble a transposed array.
    arrays = {name: np.asarray(array, order="C") for name, array in weights.arrays.items()}
    header["crc32"] = _checksum(arrays)
    try:
        with replacing(path) as partial:
            # Written from here so that a full disk is an OSError, and the file takes the user's umask.
            partial.write_bytes(save(arrays, {"tagloom": json.dumps(header)}))
    except OSError as error:
        raise TagloomError(f"cannot write {path}: {error.strerror}; make room, and add --resume") from error


def read_weights(path: Path, kind: str) -> Weights:
    """Read a file that `write_weights` made for a model of this `kind`."""
    if not path.is_file():
        raise InputError(f"there is no file {path}; `tagloom train` makes one")
    try:
        with safe_open(path, "numpy") as file:
            header = json.loads(file.metadata()["tagloom"])
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (not a dict)
        version = header["format"]
        weights = Weights(header["kind"], dict(header["recipe"]), arrays, dict(header["notes"]))
    except (SafetensorError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged or was not made by `tagloom train`: {error}") from error
    if version != FORMAT:
        raise InputError(f"{path} has format {version}, and this version reads {FORMAT}; train it again")
    if "crc32" in header and header["crc32"] != _checksum(arrays):
        raise InputError(f"{path} is damaged: its numbers fail their checksum; copy it again, or remove it")
    if weights.kind != kind:
        raise InputError(f"{path} is for {weights.kind}, not for {kind}")
    if not all(np.isfinite(array).all() for array in arrays.values()):
        raise InputError(f"{path} holds numbers that are not finite; train it again")
    return weights


def _checksum(arrays: Mapping[str, NDArray[Any]]) -> int:
    """safetensors notices a file that is cut short, but not one with blank or changed bytes."""
    checksum = 0
    for name in sorted(arrays):
        checksum = zlib.crc32(name.encode() + arrays[name].tobytes(), checksum)
    return checksum
