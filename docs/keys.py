"""Writes keys.md, the table of scenario keys, from the schema. Run it after changing a `Section`."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tagloom.study import Scenario

Schema = dict[str, Any]

PAGE = Path(__file__).with_suffix(".md")
OPENING = """# Scenario keys

Every key of a [scenario](scenarios.md). Where the default is blank, the meaning says what leaving the key out
does. `docs/keys.py` generates this page from the schema.
"""


def page() -> str:
    schema = Scenario.model_json_schema()
    definitions = schema["$defs"]
    top, tables = [], []
    for key, field in schema["properties"].items():
        if section := _section(field, definitions):
            about = f"\n{field['description']}\n" if "description" in field else ""
            tables.append(f"\n## {key}\n{about}{_table(_rows(section, '', definitions))}")
        else:
            top.append(_row(key, field, needed=False))
    return OPENING + _table(iter(top)) + "".join(tables)


def _forms(field: Schema) -> Iterator[Schema]:
    """The field, and each type that it may take or hold."""
    yield field
    for inner in (*field.get("anyOf", ()), field.get("items"), field.get("additionalProperties")):
        if isinstance(inner, dict):
            yield from _forms(inner)


def _section(field: Schema, definitions: Schema) -> Schema | None:
    named = (definitions[form["$ref"].rpartition("/")[2]] for form in _forms(field) if "$ref" in form)
    return next((definition for definition in named if "properties" in definition), None)


def _rows(section: Schema, prefix: str, definitions: Schema) -> Iterator[str]:
    for key, field in section["properties"].items():
        inner = _section(field, definitions)
        if "description" in field or not inner:
            yield _row(prefix + key, field, needed=key in section.get("required", ()))
        if inner:
            step = {"object": ".ID.", "array": ".N."}.get(field.get("type", ""), ".")
            yield from _rows(inner, prefix + key + step, definitions)


def _row(key: str, field: Schema, needed: bool) -> str:
    meaning = " ".join(field.get("description", "").split())
    choices = [choice for form in _forms(field) for choice in form.get("enum", ())]
    if any(not re.search(rf"\b{choice}\b", meaning) for choice in choices):
        meaning += f" Values: {', '.join(f'`{choice}`' for choice in choices)}."
    return f"| `{key}` | {'needed' if needed else _shown(field.get('default'))} | {meaning.strip()} |\n"


def _shown(default: Any) -> str:
    if isinstance(default, list):
        return ", ".join(map(_shown, default))
    if default is None or isinstance(default, dict):
        return ""
    return f"`{default}`" if isinstance(default, str) else json.dumps(default).removesuffix(".0")


def _table(rows: Iterator[str]) -> str:
    return "\n| Key | Default | Meaning |\n|---|---|---|\n" + "".join(rows)


if __name__ == "__main__":
    PAGE.write_text(page())
