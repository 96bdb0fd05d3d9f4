"""The service's request and answer, and the work between them. No field names a file or any code."""

import json
from itertools import chain
from operator import itemgetter
from typing import Annotated, Literal, NotRequired, Self

import numpy as np
from pydantic import Field, ValidationError, model_validator, with_config
from typing_extensions import TypedDict

from ...common.errors import InputError, TagloomError
from ...common.settings import Channel, Section
from ...network.formats.measurements import MeasurementSettings, measured_network
from ...network.link_table import WEAKEST_RSSI_DBM, natural_order
from ...network.model import ALL_CHANNELS, Links, Tags
from ...radio.settings import DEFAULT_RADIO
from ...radio.tag import CarrierSettings
from ...scheduler import SCHEDULERS, Problem, Result, SchedulingSettings, solve
from ...scheduler.links import adjacency, without_loops

Id = Annotated[str, Field(min_length=1, max_length=256, coerce_numbers_to_str=True)]
EXAMPLE = {"edges": [["a", "c"], ["b", "c"]], "tags": {"t1": "a", "t2": "b"}}


@with_config(extra="forbid", allow_inf_nan=False)
class LinkRow(TypedDict):
    """`dst` hears `src` at this power: on one channel or, without `channel`, on all."""

    src: Id
    dst: Id
    rssi_dbm: Annotated[float, Field(ge=WEAKEST_RSSI_DBM, lt=0)]
    channel: NotRequired[Channel]


class Options(Section):
    """The schedulers' own options. Each scheduler refuses those that it lacks."""

    effort: float | None = Field(default=None, ge=0, le=1000)
    """gnn, search and optimal: a multiple of the usual amount of search."""
    polish: bool | None = None
    """gnn: false gives the network's own cover."""
    work_limit: float | None = Field(default=None, ge=0, le=1e6)
    """optimal: how much work the proof may take."""
    retries: int | None = Field(default=None, ge=0, le=10**6)
    """deepgantt and robustgantt: shuffles allowed for one slot, under the thesis's decoding."""
    decoding: Literal["masked", "thesis"] | None = None
    """deepgantt and robustgantt: how the model's scores become a slot."""


class ScheduleRequest(Section, json_schema_extra={"examples": [EXAMPLE]}):
    """A network, as `links` or as `edges`, and its tags."""

    links: list[LinkRow] | None = Field(default=None, min_length=1)
    """Measured, directed links, as in a link table."""
    edges: list[tuple[Id, Id]] | None = None
    """The thesis's graph: pairs of nodes that can serve each other."""
    nodes: list[Id] | None = None
    """Every node, in order of priority. By default those that are linked, m3-2 before m3-10."""
    tags: dict[Annotated[str, Field(min_length=1, max_length=256)], Id]
    """Each tag's host."""
    symmetric: bool = False
    """A link that is listed in one direction only holds in both."""
    scheduler: Literal[*SCHEDULERS] = "gnn"  # pyright: ignore[reportInvalidTypeForm]
    """A built-in scheduler."""
    seed: int = Field(default=0, ge=0, lt=2**32)
    """The same request with the same seed gives the same schedule."""
    options: Options = Options()
    carrier: CarrierSettings = CarrierSettings()
    scheduling: SchedulingSettings = SchedulingSettings()
    previous: dict[str, object] | None = None
    """An earlier answer, to repair with few changes."""

    @model_validator(mode="after")
    def _one_network(self) -> Self:
        if (self.links is None) == (self.edges is None):
            raise ValueError("give the network as either links or edges")
        needs_rssi = (
            self.carrier != CarrierSettings(margin_db=self.carrier.margin_db)
            or self.scheduling.fade_margin_db
            or self.scheduling.reader_limit_dbm is not None
        )
        if self.links is None and needs_rssi:
            raise ValueError("carrier, fade_margin_db and reader_limit_dbm need RSSI; give links, not edges")
        if self.scheduling.trace_share is not None:
            raise ValueError("trace_share needs a trace, which a request cannot hold; leave it out")
        return self

    def problem(self) -> Problem:
        pairs = map(itemgetter("src", "dst"), self.links) if self.links else self.edges or ()
        ends = list(chain.from_iterable(pairs))
        nodes = tuple(sorted(set(ends), key=natural_order) if self.nodes is None else self.nodes)
        index = {name: i for i, name in enumerate(nodes)}
        try:
            src, dst = np.array([index[name] for name in ends], np.int32).reshape(-1, 2).T
            tags = Tags(tuple(self.tags), np.array([index[host] for host in self.tags.values()], np.int32))
        except KeyError as error:
            raise InputError(f"node {error} is not in the network; link it, or list it in nodes") from None
        if self.links is None:
            one_way = adjacency(src, dst, len(nodes))
            return Problem(
                nodes, tags.ids, tags.hosts, without_loops(one_way + one_way.T), settings=self.scheduling
            )
        channels = np.array([link.get("channel", ALL_CHANNELS) for link in self.links], np.int8)
        rssi_dbm = np.array([link["rssi_dbm"] for link in self.links])
        links = Links(src, dst, channels, rssi_dbm, np.ones(len(src)))
        network = measured_network(
            nodes, links, None, DEFAULT_RADIO, MeasurementSettings(symmetric=self.symmetric)
        )
        return Problem.from_network(network, tags, self.carrier, self.scheduling)


class ScheduledRead(TypedDict):
    tag: str
    host: str
    carrier: str


class ScheduledSlot(TypedDict):
    carriers: list[str]
    reads: list[ScheduledRead]


class UnreachableTag(TypedDict):
    tag: str
    host: str
    reason: str


class ScheduleAnswer(TypedDict):
    """What `tagloom schedule --json` prints."""

    format: Literal[1]
    scheduler: str
    carriers: int
    length: int
    lower_bound: int
    length_bound: int
    carriers_optimal: bool
    length_optimal: bool
    energy_per_tag_uj: float | None
    under_margin: int
    notes: list[str]
    cycles: NotRequired[int]
    duty: NotRequired[dict[str, int]]
    unreachable: list[UnreachableTag]
    slots: list[ScheduledSlot]


class Refusal(TypedDict):
    detail: str


def answer(body: bytes) -> tuple[int, str]:
    """The HTTP status and the JSON text that a request's body earns."""
    try:
        request = ScheduleRequest.model_validate_json(body)
        previous = None if request.previous is None else Result.from_dict(request.previous)
        options = request.options.model_dump(exclude_none=True)
        result = solve(request.problem(), request.scheduler, request.seed, previous, **options)
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        place = ".".join(map(str, first["loc"])) or "the body"
        return 400, json.dumps({"detail": f"{place}: {first['msg'].removeprefix('Value error, ')}"})
    except TagloomError as error:
        return 400 if isinstance(error, InputError) else 422, json.dumps({"detail": str(error)})
    return 200, json.dumps(result.to_dict())
