"""What a tag needs from a carrier, under the thesis's threshold and under the authors' link budget.

A read has two legs. The carrier travels from its node to the tag, and the host leg carries the interrogation
to the tag and the reply back. Everything here turns the loss of the host leg into the weakest carrier that
must arrive at the tag, so that the scheduler, the simulator and `place` each compare one level with another.

The budget's figures are those of the Cooja medium of Perez-Penichet et al. (`UDGMCA.java` in
`cperezpenichet/cooja`), which they took from experiments with a Tmote Sky. We have not measured them.

At 20 cm the host leg loses 26.4 dB, and with the defaults the budget's two conditions are:

    the host hears the reply            carrier - 14.8 dB - loss >= -86.4 dBm               -45.2 dBm
    the tag hears the interrogation     host's power - loss >= -1.025 carrier - 64.91 dBm   -37.6 dBm at 0 dBm

Other carriers count by their amplitude, since they drift in and out of phase with the wanted one: sqrt(own) -
sum(sqrt(other)) >= sqrt(need). Antenna gains do not count for frames between nodes. The authors' Fireflies
shifted the reply by 8 MHz, for which a radio must be tuned off its channels.
"""

from typing import Annotated, Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import BeforeValidator, Field, field_validator, model_validator

from ..common.settings import Section
from .propagation import Floats, free_space_loss_db

# From IEEE 802.15.4, for the 2.4 GHz band.
CHANNEL_SPACING_MHZ = 5
LAST_CHANNEL = 26
THESIS_DISTANCE_M = 0.2
"""How far a tag is from its host where the thesis's threshold holds."""

TagModel = Literal["threshold", "link-budget"]


class CarrierSettings(Section):
    """The `carrier` section: the carrier's channel, the tags' figures, and what a read needs."""

    channel: int = Field(default=24, ge=11, le=LAST_CHANNEL - 1)
    """The carrier's channel. Tags answer `shift_mhz` above it."""
    shift_mhz: float = Field(default=10.0, gt=0, le=75)
    """How far a tag shifts the carrier. A multiple of 5, so that the reply falls on a channel."""
    model: Literal["auto", "threshold", "link-budget"] = "auto"
    """`auto` is the link budget for a tag with a position, and the thesis's threshold for any other."""
    threshold_dbm: float = Field(default=-75.0, ge=-120, le=0)
    """The weakest carrier that serves a tag 20 cm from its host, under the threshold model."""
    margin_db: Annotated[float | None, BeforeValidator(lambda v: None if v in ("none", "None") else v)] = (
        Field(default=6.0, ge=0, le=60)
    )
    """How far a read's carrier must stand above the sum of the others; `none` gives the thesis's rule."""
    tag_distance_m: float = Field(default=THESIS_DISTANCE_M, ge=0.02, le=10)
    """How far a tag without a position is from its host."""
    backscatter_loss_db: float = Field(default=14.8, ge=0, le=60)
    """From the carrier that reaches a tag to the reply that leaves it. From the authors' simulator."""
    tag_gain_dbi: float = Field(default=0.0, ge=-30, le=30)
    """The gain of a tag's antenna, on each leg. The authors' simulator has 0."""
    host_gain_dbi: float = Field(default=0.0, ge=-30, le=30)
    """The gain of a host's antenna toward its tags. The authors' simulator has 0."""
    emitter_gain_dbi: float = Field(default=0.0, ge=-30, le=30)
    """The gain of a dedicated emitter's carrier antenna. The authors' simulator has 0."""
    reply_sensitivity_dbm: float = Field(default=-86.4, ge=-130, le=-30)
    """The weakest reply that a host decodes. From the authors' simulator, for a Tmote Sky."""
    interrogation_slope: float = Field(default=-1.025, ge=-10, le=-0.1)
    """A tag hears an interrogation above slope x carrier + intercept. From the authors' simulator."""
    interrogation_intercept_dbm: float = Field(default=-64.91, ge=-200, le=0)
    """The tag's sensitivity under a carrier of 0 dBm. From the authors' simulator."""

    @field_validator("shift_mhz")
    @classmethod
    def _falls_on_a_channel(cls, shift_mhz: float) -> float:
        if shift_mhz % CHANNEL_SPACING_MHZ:
            below = shift_mhz // CHANNEL_SPACING_MHZ * CHANNEL_SPACING_MHZ
            nearest = " or ".join(f"{mhz:g}" for mhz in (below, below + CHANNEL_SPACING_MHZ) if mhz)
            raise ValueError(
                f"a shift of {shift_mhz:g} MHz puts the reply between two 802.15.4 channels, which are 5 MHz "
                "apart. A radio must be tuned off its channels for that, as the authors' Fireflies were for "
                f"8 MHz, and tagloom's nodes are not; use a multiple of 5, such as {nearest}"
            )
        return shift_mhz

    @model_validator(mode="after")
    def _reply_is_in_the_band(self) -> Self:
        if self.reply_channel > LAST_CHANNEL:
            raise ValueError(
                f"a reply {self.shift_mhz:g} MHz above channel {self.channel} is beyond channel "
                f"{LAST_CHANNEL}; use channel {LAST_CHANNEL - self.reply_offset} or lower, or a smaller shift"
            )
        return self

    @property
    def reply_offset(self) -> int:
        """How many channels above the carrier a tag answers."""
        return round(self.shift_mhz / CHANNEL_SPACING_MHZ)

    @property
    def reply_channel(self) -> int:
        return self.channel + self.reply_offset

    @property
    def beside_loss_db(self) -> float:
        """The host leg of a tag without a position: free space over `tag_distance_m`."""
        return float(free_space_loss_db(self.tag_distance_m, self.reply_channel))

    def by_budget(self, positioned: Any = False) -> Any:
        """Whether the link budget judges a tag, or each of an array of tags, with or without a position."""
        return (positioned & (self.model == "auto")) | (self.model == "link-budget")

    def reply_loss_db(self, host_loss_db: Any) -> Any:
        """From the carrier that arrives at a tag to the reply in its host's receiver."""
        return self.backscatter_loss_db + host_loss_db - 2 * self.tag_gain_dbi - self.host_gain_dbi

    def needed_dbm(self, host_loss_db: ArrayLike, host_power_dbm: ArrayLike, by_budget: ArrayLike) -> Floats:
        """The weakest carrier that must arrive at a tag, before its antenna's gain.

        The link budget has two rules: the host must hear the reply, and the tag must hear the interrogation,
        for which it needs the carrier too. The threshold holds up to 20 cm, and rises with any further loss.
        """
        loss_db = np.asarray(host_loss_db, float)
        for_reply = self.reply_sensitivity_dbm + self.reply_loss_db(loss_db)
        interrogation_dbm = np.asarray(host_power_dbm) + self.host_gain_dbi + self.tag_gain_dbi - loss_db
        in_tag_dbm = (interrogation_dbm - self.interrogation_intercept_dbm) / self.interrogation_slope
        further_db = np.maximum(loss_db - free_space_loss_db(THESIS_DISTANCE_M, self.reply_channel), 0)
        budget_dbm = np.maximum(for_reply, in_tag_dbm - self.tag_gain_dbi)
        return np.where(by_budget, budget_dbm, self.threshold_dbm + further_db)

    def required_dbm(self, host_power_dbm: float = 0.0) -> float:
        """The weakest carrier at a host with which its tags without a position can be read.

        At 20 cm the link budget's reply asks for -45.2 dBm, and its interrogation for -37.6 dBm if the host
        sends at 0 dBm.
        """
        return float(self.needed_dbm(self.beside_loss_db, host_power_dbm, self.by_budget()))
