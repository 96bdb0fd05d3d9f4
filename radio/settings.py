"""The `radio` section of a scenario."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field, model_validator

from ..common.limits import LARGEST, SMALLEST
from ..common.plugins import Choice, is_plugin
from ..common.settings import NameOrPlugin, Section, Share, chosen_from
from .boards import BOARDS, Board, BoardName

MODELS = ("unit-disk", "logistic", "log-distance")


class OwnBoard(Section):
    """A board of your own. The radio's and the processor's figures come on top of its draw at rest."""

    name: str = "own"
    """What results call it."""
    tx_mw: float = Field(ge=SMALLEST, le=LARGEST)
    """The radio while it sends, at radio.tx_power_dbm."""
    rx_mw: float = Field(ge=SMALLEST, le=LARGEST)
    """The radio while it listens."""
    cpu_mw: float = Field(ge=0, le=LARGEST)
    """The processor while it is awake. It is taken to be awake for as long as a Firefly's."""
    sleep_mw: float = Field(ge=0, le=LARGEST)
    """The whole board in the deepest sleep that keeps time, which nodes enter under the planned schedule."""
    idle_mw: float | None = Field(default=None, ge=0, le=LARGEST)
    """The whole board at rest under any other schedule, and at a root. By default sleep_mw."""

    def as_board(self) -> Board:
        idle_mw = self.sleep_mw if self.idle_mw is None else self.idle_mw
        return Board(
            self.name,
            tx_levels_dbm=(0.0,),
            tx_levels_mw=(self.tx_mw,),
            rx_mw=self.rx_mw,
            cpu_mw=self.cpu_mw,
            cpu_beside_radio_mw=self.cpu_mw,
            sleep_mw=(idle_mw, idle_mw, self.sleep_mw),
            power_range_dbm=(-40.0, 36.0),  # wider than any 802.15.4 radio's, so that only slips are refused
        )


def _named_or_own(board: Any) -> Any:
    """Choose between the two forms here, so that a fault is told in terms of the form that was meant."""
    if isinstance(board, dict | OwnBoard):
        return OwnBoard.model_validate(board)
    if not isinstance(board, str) or board not in BOARDS:
        raise ValueError(
            f"there is no board {board!r}; use {' or '.join(BOARDS)}, or describe yours by tx_mw, rx_mw, "
            "cpu_mw and sleep_mw"
        )
    return board


class RadioSettings(Section):
    """The board, its transmit power and, for networks without measured links, the propagation model."""

    board: Annotated[BoardName | OwnBoard, BeforeValidator(_named_or_own)] = "firefly"
    """Whose power figures apply: a known board's name, or your own board's figures."""
    tx_power_dbm: float = 0.0
    """Transmit power of frames and carriers. RSSI and radio draw follow it."""
    model: Annotated[NameOrPlugin, chosen_from(MODELS, "a propagation model")] | None = None
    """`unit-disk` (the default for grid and random networks), `logistic`, `log-distance` (the default for
    positions) or `file.py:Class`. A built-in's options are this section's keys."""
    range_m: float = Field(default=50.0, gt=0)
    """Unit disk and logistic: nothing is heard beyond this."""
    pdr: Share = 1.0
    """Unit disk: the share of frames that a link delivers."""
    rssi_dbm: float = Field(default=-60.0, le=0)
    """Unit disk: every link's RSSI when sent at 0 dBm."""
    edge_pdr: Share | None = None
    """Unit disk: `pdr` falls to this at `range_m`, with the square of distance, as in Cooja's UDGM."""
    edge_rssi_dbm: float | None = Field(default=None, le=0)
    """Unit disk: `rssi_dbm` falls to this at `range_m`, in a straight line, as in Cooja's UDGM."""
    rssi_at_1m_dbm: float = Field(default=-42.0, le=0)
    """Log-distance: RSSI at 1 m when sent at 0 dBm."""
    exponent: float = Field(default=3.0, ge=1, le=8)
    """Log-distance and logistic: the path-loss exponent."""
    shadowing_db: float = Field(default=4.0, ge=0, le=20)
    """Log-distance: standard deviation of a loss drawn once for each pair of nodes."""
    floor_loss_db: float = Field(default=0.0, ge=0, le=100)
    """Log-distance: the loss for each floor between two nodes."""
    floor_height_m: float = Field(default=3.0, gt=0)
    """Log-distance: a node is on floor z / floor_height_m, rounded down."""
    weakest_dbm: float = Field(default=-100.0, ge=-130, le=-50)
    """Log-distance: weaker links are left out. Logistic: the RSSI at `range_m` when sent at 0 dBm."""
    half_delivery_dbm: float = Field(default=-92.0, ge=-130, le=0)
    """Where half of the frames arrive. Gives the delivery ratio of every link that has only an RSSI."""
    fading_db: float = Field(default=0.0, ge=0, le=20)
    """Standard deviation of a loss drawn anew for each signal."""
    capture_db: float = Field(default=3.0, gt=0, le=3000)  # a larger ratio overflows a float
    """How far a tag's signals, and a link in a conflict graph, must stand above all others."""
    rejection_db: float | None = Field(default=None, ge=-10, le=60)
    """Co-channel rejection: this far above all other signals, 99% of 20-byte frames arrive. By default
    `capture_db` if that is given; else 3 for a Firefly, and otherwise the standard's error model (0.4)."""
    multipath_db: float | None = Field(default=None, ge=0, le=20)
    """How far the powers of colliding frames stray from their links' mean RSSI, as a standard deviation.
    By default 2.5, or 0 on a unit disk, with `fading_db`, and for links that are measured by channel."""

    @property
    def hardware(self) -> Board:
        """The figures of `board`."""
        return self.board.as_board() if isinstance(self.board, OwnBoard) else BOARDS[self.board]

    @model_validator(mode="before")
    @classmethod
    def _rejection_follows_capture(cls, values: Any) -> Any:
        if isinstance(values, dict) and isinstance(values.get("capture_db"), int | float):
            return {"rejection_db": min(max(values["capture_db"], 0), 60), **values}
        return values

    @model_validator(mode="before")
    @classmethod
    def _options_are_keys(cls, values: Any) -> Any:
        """`logistic[range_m=80]` is `logistic` with `range_m: 80`."""
        model = values.get("model") if isinstance(values, dict) else None
        if not isinstance(model, str) or is_plugin(model):
            return values
        choice = Choice.parse(model)
        return {**values, **choice.options, "model": choice.name}

    @model_validator(mode="after")
    def _power_suits_board(self) -> "RadioSettings":
        low, high = self.hardware.power_range_dbm
        if not low <= self.tx_power_dbm <= high:
            raise ValueError(
                f"{self.hardware.name} cannot send at {self.tx_power_dbm:g} dBm; "
                f"set tx_power_dbm to {low:g}..{high:g}"
            )
        return self


DEFAULT_RADIO = RadioSettings()
