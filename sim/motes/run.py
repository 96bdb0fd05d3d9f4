"""Running real motes: to the end with a controller, or step by step through their serial ports."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Self

from ...control.record import Record
from ..backend import FrameWriter, Progress, run_to_end
from ..core.addresses import NodeIndex
from ..core.tracing import subscriptions
from ..settings import FirmwareSettings
from ..setup import Setup
from .emulation import Emulation
from .fleet import image_of
from .isolation import Isolated
from .row_relay import RowRelay
from .world import MoteWorld


class _MoteRun:
    """Motes as a back end: the parent's side of an `Emulation` in another process."""

    def __init__(self, emulation: Isolated, capture: FrameWriter | None, tracers: Sequence[object]) -> None:
        self._emulation, self._capture = emulation, capture
        self._subscriptions = [subscriptions(tracer) for tracer in tracers]

    def advance(self, until_us: int) -> None:
        frames = self._emulation.call("advance", until_us)
        if self._capture:
            for frame in frames:
                self._capture(*frame)
        self._pass_rows_on()

    def finish(self) -> Record:
        record = self._emulation.call("record")
        self._pass_rows_on()
        return record

    def _pass_rows_on(self) -> None:
        if not self._subscriptions:
            return
        for methods, rows in zip(self._subscriptions, self._emulation.call("take_rows"), strict=True):
            for point, row in rows:
                methods[point](row)


def simulate_motes(
    setup: Setup,
    firmware: FirmwareSettings,
    progress: Progress | None = None,
    capture: FrameWriter | None = None,
) -> Record:
    """Run `setup` to its end, with firmware images as its nodes.

    Args:
        setup: The network, its tags and the settings. The images decide what `tsch` and `rpl` would,
            but for `tsch.drift_ppm`.
        firmware: The images, as in a scenario's `firmware` section. Their code runs with your rights.
        progress: Called now and then with the simulated seconds so far.
        capture: Called with each frame's time in microseconds, channel and bytes, as `PcapWriter.write` is.

    Returns:
        The run's record, whose `basis` is "emulation".

    Raises:
        InputError: An image cannot be loaded, or the setup asks for what motes cannot do.
        TagloomError: An image crashed or hung.

    Example:
        record = simulate_motes(setup, FirmwareSettings(node="node.cooja", root="root.cooja"))
    """
    relayed = replace(setup, tracers=[RowRelay(tracer) for tracer in setup.tracers])
    with _isolate(Emulation, relayed, firmware, capture is not None) as emulation:
        return run_to_end(_MoteRun(emulation, capture, setup.tracers), setup.duration_s, progress)


class Motes:
    """A network of motes without a controller, driven through its serial ports. Use it in a `with` block.

    Nodes are indices, and the node with index `i` has the address `i + 1`. The arguments and errors are those
    of `simulate_motes`, and any method raises `TagloomError` if an image crashes or hangs.

    Example:
        with Motes(setup, firmware) as motes:
            print(motes.advance(60_000_000).get(0))  # what the first node wrote in a minute
    """

    def __init__(self, setup: Setup, firmware: FirmwareSettings) -> None:
        self._world = _isolate(MoteWorld, replace(setup, tracers=()), firmware, False)
        self.now_us = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._world.close()

    def advance(self, until_us: int) -> dict[int, bytes]:
        """Run on, and return what each mote has written to its serial port meanwhile."""
        self.now_us = max(self.now_us, until_us)
        return self._world.call("advance", until_us)

    def serial_write(self, node: NodeIndex, data: bytes) -> None:
        self._world.call("serial_write", node, data)

    def kill(self, node: NodeIndex) -> None:
        self._world.call("kill", node)

    def reboot(self, node: NodeIndex) -> None:
        self._world.call("reboot", node)

    def figures(self) -> dict[str, int]:
        """The medium's own count of reads, carriers, and reads spoiled by another schedule's carrier."""
        return self._world.call("figures")


def _isolate(kind: type, setup: Setup, firmware: FirmwareSettings, capture: bool) -> Isolated:
    network = setup.network
    suspects = [
        f"node {name} ({image_of(firmware, network, index)[1]})" for index, name in enumerate(network.ids)
    ]
    return Isolated(kind, (setup, firmware, capture), suspects, firmware.hang_s)
