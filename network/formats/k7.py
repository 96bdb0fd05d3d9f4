"""k7 traces: a line of JSON above a link table with a time column.

The dialects differ in column names, date syntax, channel lists and percent. Any link table may do so too.

Rows without `src` or `dst`, which sum over neighbours, are left out. The header is used only to check
`node_count`.
"""

import json
from dataclasses import replace
from typing import Any

from ...radio.settings import RadioSettings
from ..link_table import LINK_COLUMNS, REQUIRED, network_of_table
from ..model import Network
from .measurements import MeasurementSettings
from .source import Source
from .table import read_table

_LONGEST_HEADER = 2**16


def k7_header(source: Source) -> dict[str, Any] | None:
    """The JSON object on the first line, if other lines follow it."""
    first, _, rest = source.text[:_LONGEST_HEADER].lstrip().partition("\n")
    try:
        header = json.loads(first)
    except (ValueError, RecursionError):
        return None
    return header if isinstance(header, dict) and rest.strip() else None


def read_k7(source: Source, radio: RadioSettings, settings: MeasurementSettings) -> Network:
    table = read_table(source, LINK_COLUMNS, (*REQUIRED, "time"))
    one_link = table.columns["src"].filled & table.columns["dst"].filled
    network = network_of_table(table.take(one_link), radio, settings)
    notes = list(network.notes)
    if not one_link.all():
        notes.append(f"{(~one_link).sum():,} rows that sum over neighbours (no src or no dst) are left out")
    stated = (k7_header(source) or {}).get("node_count", len(network))
    if stated != len(network):
        notes.append(f"the header counts {stated} nodes, and the rows name {len(network)}")
    return replace(network, notes=tuple(notes))
