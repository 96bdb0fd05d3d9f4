"""The `control` section of a scenario, and the part of `tags` that says how they are read."""

from typing import Any, Literal, Self

from pydantic import Field, model_validator

from ..common.limits import LARGEST, MAX_DURATION_S, SMALLEST
from ..common.settings import Section

DEFAULT_START_S = 1800.0
ROUTED_SURVEY_PERIOD_S = 1800.0
MAX_LEASE_S = 30 * 86_400


class ReadingSettings(Section):
    """When and how tags are read."""

    period_s: float = Field(default=60.0, ge=0.1, le=7 * 86_400)
    """Every tag is read once in each period, which is rounded to whole slots."""
    start_s: float = Field(default=DEFAULT_START_S, ge=0, le=MAX_DURATION_S)
    """When reads begin, once the network has formed and has its plan: 1,800 s, or half of a shorter run."""
    retries: int | None = Field(default=None, ge=0, le=7)
    """Further attempts straight after a failed read: by default up to 7 under `planned`, and otherwise 1."""
    virtual: bool = False
    """There are no tags: a host measures the carrier's strength, and that is the reading."""
    pause_periods: int = Field(default=0, ge=0, le=255)
    """Alternate this many periods with reads and as many without, to measure what reading costs."""
    harvest_uw: float | None = Field(default=None, ge=SMALLEST, le=LARGEST)
    """The power that a simulated tag gathers. Left out, a tag always has enough."""
    read_uj: float = Field(default=10.0, ge=SMALLEST, le=LARGEST)
    """What a harvesting tag spends on an answer."""
    storage_uj: float = Field(default=100.0, ge=SMALLEST, le=LARGEST)
    """The most that a harvesting tag can store. It starts empty at time zero."""

    @model_validator(mode="after")
    def _can_answer(self) -> "ReadingSettings":
        if self.read_uj > self.storage_uj:
            raise ValueError(
                f"a tag that stores {self.storage_uj:g} uJ can never spend {self.read_uj:g} uJ on an answer; "
                "raise storage_uj or lower read_uj"
            )
        return self

    def for_duration(self, duration_s: float) -> Self:
        """These settings with the default start of a run of `duration_s`, unless the user chose a start."""
        if "start_s" in self.model_fields_set:
            return self
        return self.with_default(start_s=min(DEFAULT_START_S, duration_s / 2))


class ControlSettings(Section):
    """How the controller learns the links and keeps the schedule alive."""

    mode: Literal["in-band", "oracle"] = "in-band"
    """`oracle` knows the true links and installs schedules at once, to isolate the scheduler."""
    dissemination: Literal["unicast", "trickle"] = "unicast"
    """How commands for one node travel along RPL's routes. It has no effect under `planned`."""
    survey_period_s: float | None = Field(default=None, ge=10, le=MAX_DURATION_S)
    """From one survey of the links to the next: by default 1,800 s, but under `planned` only on failures."""
    survey_rounds: int = Field(default=8, ge=1, le=255)
    """The fewest probes of each node in a survey: so many on the carrier's channel, and on the others."""
    hysteresis_db: float = Field(default=1.0, ge=0, le=20)
    """A link starts to serve this far above the threshold, and stops below the threshold."""
    guard_db: float = Field(default=1.5, ge=0, le=20)
    """Added to `carrier.margin_db` when scheduling on learned links, whose RSSI is rounded and incomplete."""
    lease_s: float | None = Field(default=None, ge=10, le=MAX_LEASE_S)
    """How long cells run without word from the controller. By default 10 periods, 600 s at least."""
    timeout_s: float = Field(default=10.0, ge=0.1, le=600)
    """The wait for a node's answer. It adapts to the round trips, up to six times this."""
    tries: int = Field(default=6, ge=1, le=1000)
    """A node that leaves this many commands in a row unanswered counts as down."""
    window: int | None = Field(default=None, ge=1, le=1000)
    """How many nodes may owe an answer at once. By default this follows how well answers come."""
    resend_s: float | None = Field(default=None, ge=0.5, le=600)
    """How long a host waits for its readings' acknowledgement. By default it follows the period."""

    @model_validator(mode="before")
    @classmethod
    def _without_slowdown(cls, values: Any) -> Any:
        """Stored scenarios of release 0.1.0 all have this key. The controller now paces itself."""
        return {k: v for k, v in values.items() if k != "slowdown"} if isinstance(values, dict) else values

    def surveys_every_s(self, planned: bool, objective: str) -> float | None:
        """None where links are surveyed only when they fail. Carrier duty rotates only with the surveys."""
        regular = not planned or objective == "lifetime"
        return self.survey_period_s or (ROUTED_SURVEY_PERIOD_S if regular else None)
