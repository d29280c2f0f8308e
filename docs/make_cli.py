"""Prints docs/cli.md, from the commands' own help."""

import contextlib
import io

from unrain.cli import SUBCOMMANDS, build_application

INTRO = """# Command line

This page is made from the code, by `make docs`. The exit status is 0 when done, 1 when some input
failed and 2 on wrong usage. Progress and messages go to standard error. To derain a file that has a
command's name, write it as `./train`.
"""


def page() -> str:
    sections = [INTRO]
    for name in (None, *SUBCOMMANDS):
        title = f"unrain {name}" if name else "unrain"
        with contextlib.redirect_stdout(io.StringIO()) as text:
            command = build_application(name)
            command(["--help"], prog_name=title, standalone_mode=False, terminal_width=100)
        sections.append(f"## {title}\n\n```text\n{text.getvalue()}```\n")
    return "\n".join(sections)


if __name__ == "__main__":
    print(page(), end="")
