"""Limits on input, well above real use. Anything beyond them is refused at once."""

from .errors import InputError

MAX_NODES = 1_000_000
MAX_TAGS = 5_000_000
MAX_LINKS = 50_000_000
MAX_DURATION_S = 366 * 86_400
SMALLEST, LARGEST = 1e-30, 1e30
"""For powers, energies and the like, so that their products and ratios stay finite."""
MAX_TABLE_BYTES = 2**31  # after decompression
MAX_SCENARIO_BYTES = 2**20
MAX_YAML_DEPTH = 20
MAX_YAML_VALUES = 200_000  # with aliases expanded


def check_limit(what: str, count: float, limit: int) -> None:
    """Refuse `count` of `what` if it is beyond `limit`."""
    if count > limit:
        raise InputError(f"{count:,.0f} {what} is beyond the limit of {limit:,}; use fewer")
