"""Prints docs/recipes.md, from the recipe's types and the comments on their fields."""

import inspect
import re
from typing import Annotated, Any, Literal, get_args, get_origin

import msgspec

from unrain.networks.settings import NetworkSettings
from unrain.synthesis.rain import RainDistribution
from unrain.training import recipe
from unrain.training.recipe_format import format_value
from unrain.training.source_settings import SourceSettings

INTRO = """# Recipe reference

This page is generated from the code, by `make docs`. [Training](training.md) explains the concepts.

A recipe is a TOML file with `format_version = 2`. With `extends`, it changes another recipe: a
built-in one, or a file relative to its own. Tables are merged, and other values are replaced.
"""
TABLES = {
    "Top level": [recipe.Recipe],
    "`[data]`": [recipe.DataConfig],
    "Entries of `data.backgrounds`, `data.streak_layers` and `data.unlabeled`": [recipe.DataSource],
    "Entries of `data.pairs` and `data.validation`": [recipe.PairSource],
    "`[sources.NAME]`": get_args(SourceSettings),
    "`[rain_distribution]`": [RainDistribution],
    "`[network]`": get_args(NetworkSettings),
    "`[feedback]`": [recipe.Feedback],
    "`[teachers]`": [recipe.TeacherConfig],
}


def read_field_comments(struct: type) -> dict[str, str]:
    """Maps each field of `struct` to the comment above or beside it."""
    bases = [base for base in struct.__mro__[::-1] if base.__module__.startswith("unrain")]
    pattern = r"^((?:    # .*\n)*)    (\w+): [^#\n]*(?:# (.*))?$"
    return {
        name: " ".join([*re.findall(r"# (.*)", above), beside]).strip()
        for base in bases
        for above, name, beside in re.findall(pattern, inspect.getsource(base), re.MULTILINE)
    }


def list_choices(annotation: Any) -> str:
    """Returns a sentence with the values of `annotation` if it is a Literal."""
    while get_origin(annotation) is Annotated:
        annotation = get_args(annotation)[0]
    values = get_args(annotation) if get_origin(annotation) is Literal else ()
    return f"One of {', '.join(f'`{value}`' for value in values)}" if values else ""


def format_table(struct: type[msgspec.Struct]) -> str:
    """Returns the fields of `struct` as a Markdown table."""
    tag, comments = struct.__struct_config__.tag, read_field_comments(struct)
    lines = [f'### `kind = "{tag}"`', ""] if tag else []
    lines += [inspect.getdoc(struct) or "", "", "| Key | Default | Meaning |", "|---|---|---|"]
    for field in msgspec.structs.fields(struct):
        if isinstance(field.default, msgspec.Struct):
            continue  # it has its own section
        value = field.default_factory() if callable(field.default_factory) else field.default
        default = "required" if field.required else "unset"
        if not field.required and value is not None:
            default = f"`{format_value(value)}`"
        meaning = ". ".join(filter(None, [list_choices(field.type), comments[field.name]]))
        lines.append(f"| `{field.name}` | {default} | {meaning} |")
    return "\n".join(lines) + "\n"


def build_page() -> str:
    """Returns the text of docs/recipes.md."""
    sections = [INTRO]
    for title, structs in TABLES.items():
        sections += [f"## {title}\n", *map(format_table, structs)]
    return "\n".join(sections)


if __name__ == "__main__":
    print(build_page(), end="")
