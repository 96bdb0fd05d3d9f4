"""The links of all channels as the rows of one table, for compiled code.

`ChannelLinks` has the links, and names the senders whose links have changed. Their rows are written again
before the table is next used, so many changes between two frames cost no more than the last.
"""

from collections.abc import Mapping

import numpy as np

from .channel_links import COLUMNS, ChannelLinks


class LinkRows:
    """`by_channel` may gain channels, and is looked at in each `update`."""

    def __init__(self, by_channel: Mapping[int, ChannelLinks], channels: int, nodes: int) -> None:
        self.table = np.zeros((0, COLUMNS))
        """A sender's rows follow each other, in the order of their listeners. `update` may replace it."""
        self.spans = np.zeros((channels, nodes, 2), np.int64)
        """By channel and sender, the first of its rows, and the one after the last."""
        self._by_channel = by_channel
        self._filled = 0

    def update(self) -> None:
        for channel, links in self._by_channel.items():
            while links.changed:
                if not self._write(channel, links.changed.pop()):
                    self._start_over()
                    return

    def _write(self, channel: int, sender: int) -> bool:
        """Over the sender's old rows or, if they are too few, at the end. False if there is no room."""
        rows = self._by_channel[channel].rows(sender)
        first, end = self.spans[channel, sender].tolist()
        if len(rows) > end - first:
            first, self._filled = self._filled, self._filled + len(rows)
            if self._filled > len(self.table):
                return False
        self.spans[channel, sender] = first, first + len(rows)
        self.table[first : first + len(rows)] = rows
        return True

    def _start_over(self) -> None:
        """In a table with as many rows to spare as it needs."""
        needed = sum(heard.bit_count() for links in self._by_channel.values() for heard in links.reach)
        self.table, self._filled = np.zeros((2 * needed, COLUMNS)), 0
        self.spans[:] = 0
        for links in self._by_channel.values():
            links.changed.update(range(len(links.reach)))
        self.update()
