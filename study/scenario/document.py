"""YAML read into plain values, with the line of every key, and checked against a settings model."""

import difflib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails
from ruamel.yaml import YAML
from ruamel.yaml.composer import MaxDepthExceededError
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode

from ...common.errors import InputError
from ...common.limits import MAX_SCENARIO_BYTES, MAX_YAML_DEPTH, MAX_YAML_VALUES, check_limit

Model = TypeVar("Model", bound=BaseModel)
Key = tuple[str, ...]

_WHOLE_NUMBER = re.compile(r"0|-?[1-9][0-9]{0,17}")
_NULLS = ("", "~", "null")
_TOO_DEEP = f"values nest deeper than the limit of {MAX_YAML_DEPTH}; flatten them"


@dataclass
class Document:
    """Values as they were written, and the place where each came from.

    Only plain whole numbers and nulls get a type here. All else stays text until the model says what it is,
    which keeps ids such as `007`, `1e3` and `no` as they were written.
    """

    name: str
    folder: Path
    values: dict[str, Any] = field(default_factory=dict)
    places: dict[Key, str] = field(default_factory=dict)
    typed: set[Path] = field(default_factory=set)
    """Values that did not come from the file: as paths, they start from the working folder."""
    _count: int = 0

    @classmethod
    def read(cls, path: Path) -> "Document":
        check_limit(f"bytes in {path}", path.stat().st_size, MAX_SCENARIO_BYTES)
        document = cls(str(path), path.parent)
        values = document._parse(path.read_bytes(), (), None)
        if not isinstance(values, dict):
            raise InputError(
                f"{path}: expected sections such as `network:`; `tagloom init` writes an example"
            )
        document.values = values
        return document

    def with_values(self, values: Mapping[str, Any]) -> "Document":
        return replace(self, values=_editable(values), places=dict(self.places), typed=set(self.typed))

    def assign(self, assignment: str) -> None:
        """Apply `KEY=VALUE` from a command line, where VALUE is YAML."""
        key, equals, text = assignment.partition("=")
        place = f"--set {assignment}"
        if not equals or not key.strip():
            raise InputError(f"{place}: expected KEY=VALUE, such as tags.period_s=120")
        self.set(key.strip(), self._parse(text, (), place), place)

    def set(self, dotted: str, value: Any, place: str) -> None:
        key = tuple(dotted.split("."))
        holder: Any = self.values
        for depth, name in enumerate(key, 1):
            part: Any = int(name) if isinstance(holder, list) and name.isdecimal() else name
            if not isinstance(holder, dict) and part not in _parts(holder):
                raise InputError(f"{place}: {'.'.join(key[: depth - 1])} has no part {name!r}; set it whole")
            if depth == len(key):
                holder[part] = _editable(value)
            elif _parts(holder).get(part) is None:
                holder[part] = {}
                self.places[key[:depth]] = place
            holder = holder[part]
        self.places = {k: v for k, v in self.places.items() if k[: len(key)] != key} | {key: place}
        self.typed |= {Path(re.sub(r"(?<=\.py):\w+$", "", text)) for text in _texts(value)}

    def place(self, key: Sequence[str]) -> str:
        """Where `key` was given or, failing that, the nearest section around it."""
        around = (tuple(key[:n]) for n in range(len(key), 0, -1))
        return next((self.places[section] for section in around if section in self.places), self.name)

    def validate(self, model: type[Model]) -> Model:
        for text in _texts(self.values):
            if half := re.search("[\\ud800-\\udfff]", text):
                raise InputError(
                    f"{self.name}: {text!a:.80} holds {half[0]!a}, which is no character; remove it"
                )
        try:
            return model.model_validate(self.values, context={"folder": self.folder, "typed": self.typed})
        except ValidationError as error:
            # A misspelt key also makes the right one missing; the misspelling is the cause.
            first = min(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
            raise InputError(self._explain(first, model)) from None

    def _explain(self, fault: ErrorDetails, model: type[BaseModel]) -> str:
        key = self._given(fault)
        name, place = ".".join(key), self.place(key)
        if fault["type"] == "extra_forbidden":
            return f"{place}: unknown key {name}; {_suggest(key, model.model_json_schema())}"
        if fault["type"] == "missing":
            return f"{place}: {name} is missing; add it"
        if fault["type"] == "value_error":
            return f"{place}: {name + ': ' if name else ''}{fault['msg'].removeprefix('Value error, ')}"
        wanted = re.sub(r"^\w+ should|, unable to .*", "", fault["msg"])
        wanted = re.sub(r"a valid dictionary.*|an object", "a section of `key: value` lines", wanted)
        wanted = wanted.replace("a valid tuple", "a list such as [a, b]")
        wanted = re.sub(r"[\d.]{14,}", lambda number: f"{float(number[0]):g}", wanted)
        given = "empty" if fault["input"] is None else f"{fault['input']!r:.80}"
        return f"{place}: {name} is {given}, but it should{wanted}"

    def _given(self, fault: ErrorDetails) -> Key:
        """The fault's key as the user wrote it: pydantic's also names the members of unions."""
        key: list[str] = []
        holder: Any = self.values
        for part in fault["loc"]:
            if part in _parts(holder):
                key.append(str(part))
                holder = holder[part]
        return (*key, str(fault["loc"][-1])) if fault["type"] == "missing" else tuple(key)

    def _parse(self, text: bytes | str, key: Key, place: str | None) -> Any:
        yaml = YAML(typ="safe", pure=True)
        yaml.max_depth = MAX_YAML_DEPTH
        try:
            node = yaml.compose(text)
        except MaxDepthExceededError:
            raise InputError(f"{place or self.name}: {_TOO_DEEP}") from None
        except MarkedYAMLError as error:
            line = error.problem_mark.line + 1
            raise InputError(
                f"{place or f'{self.name}, line {line}'}: this is not YAML: {error.problem}; "
                "check the brackets and quotes, and indent with spaces, not tabs or no-break spaces"
            ) from None
        except YAMLError:
            raise InputError(f"{place or self.name}: this is not UTF-8 text; save it as such") from None
        return None if node is None else self._convert(node, key, place)

    def _convert(self, node: Node, key: Key, place: str | None) -> Any:
        self._count += 1
        check_limit(f"values in {self.name}, with aliases expanded,", self._count, MAX_YAML_VALUES)
        if len(key) > MAX_YAML_DEPTH:
            raise InputError(f"{place or self.name}: {_TOO_DEEP}")
        if isinstance(node, ScalarNode):
            if node.style or not (node.value in _NULLS or _WHOLE_NUMBER.fullmatch(node.value)):
                return node.value
            return None if node.value in _NULLS else int(node.value)
        is_mapping = isinstance(node, MappingNode)
        values: dict[str, Any] = {}
        for number, item in enumerate(node.value):
            start, value = item if is_mapping else (item, item)
            name = str(start.value if is_mapping else number)
            here = place or f"{self.name}, line {start.start_mark.line + 1}"
            if is_mapping and not isinstance(start, ScalarNode):
                raise InputError(f"{here}: a key must be a plain name; remove the brackets around it")
            if name in values:
                raise InputError(f"{here}: {'.'.join((*key, name))} is given twice; keep one")
            if place is None:
                self.places[(*key, name)] = here
            values[name] = self._convert(value, (*key, name), place)
        return values if is_mapping else list(values.values())


def _parts(value: Any) -> dict[Any, Any]:
    """What a section or a list holds, by key or by position."""
    return dict(enumerate(value)) if isinstance(value, list) else value if isinstance(value, dict) else {}


def _editable(value: Any) -> Any:
    """A copy in dictionaries and lists, which later assignments can change without touching the caller's."""
    if isinstance(value, Mapping):
        return {key: _editable(item) for key, item in value.items()}
    return [_editable(item) for item in value] if isinstance(value, list | tuple) else value


def _texts(value: Any) -> list[str]:
    if isinstance(value, str | Path):
        return [str(value)]
    return [text for item in _parts(value).values() for text in _texts(item)]


def _suggest(key: Key, schema: dict[str, Any]) -> str:
    """The remedy for an unknown `key`, from the keys that its section has."""

    def sections(part: Any) -> list[dict[str, Any]]:
        if not isinstance(part, dict):
            return []
        if "$ref" in part:
            return sections(schema["$defs"][part["$ref"].rpartition("/")[2]])
        return [s for option in part.get("anyOf", part.get("oneOf", ())) for s in sections(option)] or [part]

    here = sections(schema)
    for name in key[:-1]:
        inner = [
            s.get("properties", {}).get(name, s.get("items", s.get("additionalProperties"))) for s in here
        ]
        here = [section for part in inner for section in sections(part)]
    known = sorted({name for section in here for name in section.get("properties", ())})
    close = [name for name in known if name.startswith(key[-1].lower() + "_")]
    close += difflib.get_close_matches(key[-1].lower(), known, n=1)
    return f"did you mean {close[0]}?" if close else f"the keys here are {', '.join(known)}"
