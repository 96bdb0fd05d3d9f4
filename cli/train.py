"""`tagloom train`: one command for every learned model."""

import json
import logging
from dataclasses import asdict, fields
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ..common.errors import InputError

if TYPE_CHECKING:
    from ..learning.job import Recipe

log = logging.getLogger(__name__)
MODELS = {
    "gnn": ("..scheduler.gnn.training", "GnnRecipe"),
    "deepgantt": ("..scheduler.gantt.training", "DeepGanttRecipe"),
    "robustgantt": ("..scheduler.gantt.training", "RobustGanttRecipe"),
    "sparsify-gnn": ("..sparsify.models.gnn_training", "SparsifierRecipe"),
    "sparsify-gcn": ("..sparsify.models.gcn_training", "GcnRecipe"),
}
"""Each model's module, which has `train(job, recipe, networks)`, and its recipe there."""


def train(
    model: Annotated[str, typer.Argument(metavar="MODEL", help=f"{', '.join(MODELS)}.")],
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The weight file. By default MODEL.safetensors.")
    ] = None,
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="Change the recipe, such as steps=500."),
    ] = None,
    paper: Annotated[bool, typer.Option("--paper", help="The thesis's own size and loss.")] = False,
    network: Annotated[
        list[Path] | None, typer.Option(metavar="FILE", help="Train on this network. May be repeated.")
    ] = None,
    device: Annotated[str, typer.Option(metavar="NAME", help="cpu, cuda, cuda:N or auto.")] = "auto",
    seed: Annotated[int, typer.Option(help="Fixes the first weights and every batch.")] = 0,
    resume: Annotated[
        bool, typer.Option("--resume", help="Go on from the checkpoint, if there is one.")
    ] = False,
    workers: Annotated[int, typer.Option(max=1024, help="Processes for labelling.")] = 1,
    data: Annotated[
        Path | None,
        typer.Option(
            file_okay=False, metavar="DIR", help="deepgantt, robustgantt: where labelled instances are kept."
        ),
    ] = None,
    show: Annotated[bool, typer.Option("--show", help="Print the recipe as JSON, and do not train.")] = False,
    refine: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="deepgantt, robustgantt: refine these weights on larger networks."),
    ] = None,
) -> None:
    """Train a scheduling or sparsification model."""
    from ..learning.job import Job
    from ..learning.weights import read_weights
    from ..network import read_network

    if model not in MODELS:
        raise InputError(f"there is no model {model!r}; use {', '.join(MODELS)}")
    job = Job(
        out or Path(f"{model}.safetensors"), seed, device, resume, workers=workers, data=data, start=refine
    )
    module = import_module(MODELS[model][0], __package__)
    kind = getattr(module, MODELS[model][1])
    if paper and not kind.PAPER:
        raise InputError(f"--paper is for deepgantt and robustgantt; {model} has one recipe")
    if refine and (paper or not kind.REFINE):
        raise InputError(
            "--refine is for deepgantt and robustgantt, and takes their size from FILE, not --paper"
        )
    preset = kind.PAPER if paper else {}
    if refine:
        preset = read_weights(refine, model).recipe | kind.REFINE
    recipe = _recipe(kind, preset, settings or [])
    if show:
        print(json.dumps(asdict(recipe), indent=2))
        return
    job.check()
    networks = [read_network(path) for path in network or ()]
    for path, read in zip(network or (), networks, strict=True):
        for note in read.notes:
            log.info("note: %s: %s", path, note)
    notes = module.train(job, recipe, networks).notes
    score = "" if notes["score"] is None else f", whose validation score is {notes['score']:.4f}"
    print(f"Wrote {job.out}: the weights of step {notes['step']:,}{score}")


def _recipe(kind: type["Recipe"], preset: dict[str, Any], settings: list[str]) -> "Recipe":
    from pydantic import TypeAdapter, ValidationError

    types: dict[str, Any] = {field.name: field.type for field in fields(kind)}
    values = dict(preset)
    for setting in settings:
        key, _, text = (part.strip() for part in setting.partition("="))
        if key not in types:
            raise InputError(f"--set {setting}: this model has no {key!r}; it has {', '.join(types)}")
        try:
            values[key] = TypeAdapter(types[key]).validate_python(text)
        except ValidationError as error:
            raise InputError(f"--set {setting}: {error.errors()[0]['msg']}") from None
    return kind(**values)
