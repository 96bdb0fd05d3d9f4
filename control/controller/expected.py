"""Which readings the controller expects, and from whom."""

from .placement import Groups


class ExpectedReads:
    def __init__(self) -> None:
        self.reads: dict[int, tuple[int, int]] = {}
        """The addresses of each scheduled tag's host and carrier, by the tag's number."""
        self._leaving: dict[int, int] = {}
        self._first_asn: dict[int, int] = {}  # before which no node has had the tag in its table

    def follow(self, slots: list[Groups], until_asn: int, from_asn: int = 0) -> None:
        """Follow a new schedule.

        Tags that it leaves out may still be read before `until_asn`, and new ones not before `from_asn`.
        """
        reads = {tag: (host, c) for slot in slots for c, reads in slot.items() for host, tag in reads}
        self._leaving |= dict.fromkeys(self.reads.keys() - reads.keys(), until_asn)
        for tag in reads:
            self._first_asn[tag] = min(self._first_asn.get(tag, from_asn), from_asn)
        self.reads = reads

    def tags_from(self, asn: int) -> list[int]:
        """Every tag that any node can read in a period that begins in slot `asn`."""
        tags = [*self.reads, *(tag for tag, until_asn in self._leaving.items() if until_asn > asn)]
        return [tag for tag in tags if self._first_asn[tag] <= asn]
