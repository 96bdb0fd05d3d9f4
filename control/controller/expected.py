"""Which readings the controller expects, and from whom."""

from collections import defaultdict

from .placement import Groups


class ExpectedReads:
    def __init__(self) -> None:
        self.reads: dict[int, tuple[int, int]] = {}
        """The addresses of each scheduled tag's host and carrier, by the tag's number."""
        self._leaving: defaultdict[int, dict[int, int]] = defaultdict(dict)  # by host and tag: until when
        self._first_asn: dict[int, int] = {}  # before which no node has had the tag in its table

    def follow(self, slots: list[Groups], until_asn: int, from_asn: int = 0) -> None:
        """Follow a new schedule.

        Tags that it leaves out may still be read before `until_asn`, and new ones not before `from_asn`.
        """
        reads = {tag: (host, c) for slot in slots for c, reads in slot.items() for host, tag in reads}
        for tag in self.reads.keys() - reads.keys():
            self._leaving[self.reads[tag][0]][tag] = until_asn
        for tag in reads:
            self._first_asn[tag] = min(self._first_asn.get(tag, from_asn), from_asn)
        self.reads = reads

    def confirm(self, host: int, from_asn: int) -> None:
        """From that slot on `host` runs its latest table, and so reads no tag that has been left out."""
        leaving = self._leaving.get(host, {})
        for tag, until_asn in leaving.items():
            leaving[tag] = min(until_asn, from_asn)

    def tags_from(self, asn: int) -> list[int]:
        """Every tag that any node can read in a period that begins in slot `asn`."""
        leaving = [tag for own in self._leaving.values() for tag, until_asn in own.items() if until_asn > asn]
        return [tag for tag in (*self.reads, *leaving) if self._first_asn[tag] <= asn]
