"""One loaded copy of an image. `firmware/tagloom/tagloom-mote.h` is the other side."""

import ctypes
import shutil
from ctypes import c_char_p, c_int, c_int32, c_uint8, c_uint32, c_uint64
from itertools import count
from pathlib import Path
from typing import Any

from ...common.errors import SettingError

VERSION = 2
FRAME, CARRIER, SENSING, SERIAL, NETWORK = 1, 2, 4, 8, 16
SERIAL_BYTES = 8192
_COPIES = count()
_WORDS = (
    "version energy_dbm listening channel carrier power_dbm synced parent coordinator sleep_mode "
    "schedule slot_us frame_slots first_clear guard_us channels routes gateway "
    "origin_us role tag period table_epoch table_version frame_length"
)


class MoteState(ctypes.Structure):
    _fields_ = (*((name, c_int32) for name in _WORDS.split()), ("frame", c_uint8 * 128))


class Image:
    """Loading a path twice would give the same mote, so each is loaded from a fresh copy in `folder`."""

    def __init__(self, path: Path, folder: Path, key: str) -> None:
        copy = folder / f"{next(_COPIES)}.so"
        shutil.copyfile(path, copy)
        try:
            self._library = ctypes.CDLL(str(copy))
        except OSError as error:
            reason = str(error).removeprefix(f"{copy}: ")
            raise SettingError(
                key, f"{path} cannot be loaded ({reason}); build it for the cooja target, on this machine"
            ) from None
        finally:
            copy.unlink()
        if not hasattr(self._library, "tagloom_mote"):
            raise SettingError(key, f"{path} lacks tagloom's module; add it as docs/firmware.md says")
        self.state = MoteState.in_dll(self._library, "tagloom_mote")
        if self.state.version != VERSION:
            raise SettingError(
                key, f"{path} has version {self.state.version} of the module, not {VERSION}; build it again"
            )
        self._frame = memoryview(self.state.frame)
        self.boot = self._function("boot", c_int, c_int, c_uint32, c_int, c_int, c_uint64)
        self.tick_address = ctypes.cast(self._library.tagloom_mote_tick, ctypes.c_void_p).value or 0
        self.sent = self._function("sent", None)
        self.frame_begins = self._function("frame_begins", None, c_int, c_uint64)
        self.frame_ends = self._function("frame_ends", None, c_char_p, c_int)
        self.serial_in = self._function("serial_in", None, c_char_p, c_int)
        self.radio_us = self._function("radio_us", c_uint64, c_int, c_int)
        self._serial_out = self._function("serial_out", c_int, c_char_p)
        self._output = ctypes.create_string_buffer(SERIAL_BYTES)

    def frame(self) -> bytes:
        return self._frame[: self.state.frame_length].tobytes()

    def serial_out(self) -> bytes:
        return ctypes.string_at(self._output, self._serial_out(self._output))

    def _function(self, name: str, result: Any, *arguments: Any) -> Any:
        function = self._library[f"tagloom_mote_{name}"]
        function.restype, function.argtypes = result, arguments
        return function
