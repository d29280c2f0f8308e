"""Writes a resolved recipe as TOML."""

import json
import re
from typing import Any

import msgspec

from unrain.runtime.migrations import FORMAT_VERSION
from unrain.training.recipe import Recipe, Table


def format_recipe(recipe: Recipe) -> str:
    """Returns a file with every key of `recipe` that is set, which loads as an equal recipe."""
    table: Table = {"format_version": FORMAT_VERSION} | msgspec.to_builtins(recipe)
    sections = {key: value for key, value in table.items() if isinstance(value, dict)}
    lines = _format_entries({key: table[key] for key in table if key not in sections})
    for name, section in sections.items():
        lines += ["", f"[{name}]", *_format_entries(section)]
    return "\n".join(lines) + "\n"


def format_value(value: Any) -> str:
    """Returns `value`, which holds only built-in types, as inline TOML."""
    if isinstance(value, dict):
        return f"{{ {', '.join(_format_entries(value))} }}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(format_value, value))}]"
    return repr(value) if isinstance(value, float) else json.dumps(value, ensure_ascii=False)


def _format_entries(table: Table) -> list[str]:
    entries = ((key, value) for key, value in table.items() if value is not None)
    return [f"{_format_key(key)} = {format_value(value)}" for key, value in entries]


def _format_key(key: str) -> str:
    return key if re.fullmatch(r"[A-Za-z0-9_-]+", key) else format_value(key)
