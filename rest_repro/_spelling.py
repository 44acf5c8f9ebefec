"""How a message names a reading option: as `rest-rank`'s flag, or as Hydra's key."""

import re
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

Value = TypeVar("Value")

AS_KEYS = ContextVar("as_keys", default=False)
SIDE = ContextVar("side", default="target")  # whose images are being read, or "source"


@contextmanager
def spelling(variable: ContextVar[Value], value: Value) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


class Flag:
    """An option as it is typed in a shell: `--test-split val`, or `target.test_split=val`."""

    def __init__(self, name: str, *values: object) -> None:
        self._name, self._words = name, list(map(str, values))

    def __str__(self) -> str:
        if not AS_KEYS.get():
            return shlex.join([f"--{self._name.replace('_', '-')}", *self._words])
        key = f"{SIDE.get()}.{self._name}"
        if not self._words:
            return key
        # Hydra's grammar needs quotes of its own, inside the shell's.
        words = [word if re.fullmatch(r"[\w./-]+", word, re.ASCII) else f'"{word}"' for word in self._words]
        return shlex.quote(f"{key}={words[0]}" if len(words) == 1 else f"{key}=[{','.join(words)}]")


class Advice(str):
    """A note in both spellings, since one command may open the embeddings that the other saved."""

    with_flags: str
    with_keys: str

    def __str__(self) -> str:
        return self.with_keys if AS_KEYS.get() else self.with_flags


def advice(template: str, *values: object) -> Advice:
    """A note that names a `Flag` among its values."""
    note = Advice(template.format(*values))
    with spelling(AS_KEYS, False):
        note.with_flags = template.format(*values)
    with spelling(AS_KEYS, True):
        note.with_keys = template.format(*values)
    return note
