"""The `live` section of a scenario: how the nodes are reached, and what is measured on them."""

import re
from collections import Counter
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, field_validator, model_validator

from ..common.settings import InputFile, Section
from ..network.formats.inventory import parse_node_numbers

MAX_BOOKED = 2000


def _address(value: Any) -> str:
    if not (isinstance(value, str) and re.fullmatch(r"[0-9a-fA-F]{4}", value)):
        raise ValueError(f"{value!r} is no address; write four hex digits in quotes, such as '0a90'")
    return value.lower()


def _m3_names(value: Any) -> Any:
    """Expand IoT-LAB's own notation, `1-5+9`, and lists of it or of names, into `m3-1`, `m3-2`, ..."""
    if value is None:
        return None
    text = "+".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
    ranges = parse_node_numbers(text.replace("m3-", ""))
    if sum(map(len, ranges)) > MAX_BOOKED:
        raise ValueError(f"{text} is more than {MAX_BOOKED} nodes; no site has as many")
    return tuple(dict.fromkeys(f"m3-{number}" for numbers in ranges for number in numbers))


Span = tuple[float, float]


class Region(Section):
    """A box in the site's own coordinates. Each side is `[from, to]` in metres, and is open if left out."""

    x_m: Span | None = None
    """From and to, in the site's coordinates; open if left out."""
    y_m: Span | None = None
    """The same."""
    z_m: Span | None = None
    """The same."""


class IotlabSettings(Section):
    """m3 nodes of one FIT IoT-LAB site, to book or already booked."""

    site: str = Field(pattern=r"^[a-z][a-z0-9]*$")
    """Such as grenoble or lille."""
    nodes: Annotated[tuple[str, ...] | None, BeforeValidator(_m3_names)] = None
    """Nodes by name (`[m3-1, m3-7]`) or by number (`1-5+9`)."""
    count: int | None = Field(default=None, ge=2, le=MAX_BOOKED)
    """This many living nodes that stand close together, among `nodes` and within `region` if given."""
    region: Region | None = None
    """The living nodes within this box."""
    spares: int = Field(default=2, ge=0, le=MAX_BOOKED)
    """Nodes booked beyond `count`, to take the place of any that fail to flash."""
    experiment: int | None = Field(default=None, ge=1)
    """Attach to this running experiment, and leave it running, instead of booking."""
    root: str | None = Field(default=None, pattern=r"^m3-\d+$")
    """The node that gets `root_image`. By default the most central one."""
    node_image: InputFile | None = None
    """The nodes' ELF image. Needed to book; an attached experiment is flashed only if it is given."""
    root_image: InputFile | None = None
    """The root's ELF image."""
    path: Literal["mesh", "serial"] = "mesh"
    """Whether control and readings cross the mesh, as in a simulation, or each node's own serial port."""
    consumption: bool = False
    """Measure each node's power, and pause the reads in alternate blocks to estimate the energy of a read."""
    wait_s: float = Field(default=900.0, gt=0, le=86_400)
    """How long to wait for a booking to start before it is cancelled."""

    @field_validator("region")
    @classmethod
    def _sides_in_order(cls, region: Region | None) -> Region | None:
        for name, side in region or ():
            if side and side[0] > side[1]:
                raise ValueError(f"{name} runs from {side[0]:g} down to {side[1]:g}; put the lower end first")
        return region

    @model_validator(mode="after")
    def _says_which_nodes(self) -> "IotlabSettings":
        if not (self.nodes or self.count or self.region or self.experiment):
            raise ValueError("say which nodes to use: give nodes, count, region or experiment")
        if (self.node_image is None) != (self.root_image is None):
            raise ValueError("give both node_image and root_image, or neither")
        return self


class LiveSettings(Section):
    """A run against real or emulated nodes: through one root's serial port, or on FIT IoT-LAB."""

    port: str | None = None
    """The root's serial port, or any pyserial URL. `--port` overrides it."""
    baud: int = Field(default=115_200, ge=1200, le=12_000_000)
    """The port's speed."""
    addresses: dict[str, Annotated[str, BeforeValidator(_address)]] = Field(default_factory=dict)
    """Each node's id with the last four hex digits of its link address. Without it, boards go by address."""
    roll_call_s: float = Field(default=360.0, gt=0, le=86_400)
    """How long, in network time, to look for boards that `addresses` does not name."""
    silence_s: float | None = Field(default=None, gt=0, le=86_400)
    """The run ends if the root gives no slot number for this long: 120 s at first, and later 1,800 s."""
    allow_under_margin: bool = False
    """Install a published baseline's schedule even if some of its reads miss the interference margin."""
    iotlab: IotlabSettings | None = None
    """Run on FIT IoT-LAB. The booked nodes then take the place of the `network` section."""

    @field_validator("addresses")
    @classmethod
    def _addresses_differ(cls, addresses: dict[str, str]) -> dict[str, str]:
        for address, count in Counter(addresses.values()).items():
            if count > 1:
                raise ValueError(f"{count} nodes have the address {address}; give each its own")
        return addresses
