"""How `rest-predict` and `rest-rank` both read their arguments, and refuse wrong ones in a line."""

import argparse
from collections.abc import Sequence
from typing import Any, NoReturn

from rest_repro._errors import unknown_name


class Parser(argparse.ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        # An abbreviation that works today would break when a flag is added.
        super().__init__(formatter_class=argparse.RawDescriptionHelpFormatter, allow_abbrev=False, **settings)

    def read(self, argv: Sequence[str] | None, *, remedy: str) -> argparse.Namespace:
        """`remedy` is for someone who gave one positional argument too many."""
        options, unknown = self.parse_known_args(argv)
        if unknown and unknown[0].startswith("-"):
            self.error(str(unknown_name("option", unknown[0].partition("=")[0], self._option_string_actions)))
        if unknown:
            self.error(f"Unexpected argument '{unknown[0]}'. {remedy}")
        return options

    def error(self, message: str) -> NoReturn:
        ending = "?" if message.endswith("?") else "."
        self.exit(2, f"error: {message.rstrip('.?')}{ending} See {self.prog} --help.\n")
