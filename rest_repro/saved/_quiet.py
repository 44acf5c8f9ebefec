"""Keep other libraries' messages off the terminal."""

import logging
import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch


@contextmanager
def quietly(*, transformers: bool = False) -> Iterator[None]:
    """Also turns gradients off, and gives the same random numbers every time, leaving the caller's alone."""
    with ExitStack() as stack:
        if transformers or "transformers" in sys.modules:
            from transformers.utils import logging as bars

            if bars.is_progress_bar_enabled():
                bars.disable_progress_bar()
                stack.callback(bars.enable_progress_bar)
        stack.callback(logging.disable, logging.root.manager.disable)
        logging.disable(logging.CRITICAL)
        stack.enter_context(warnings.catch_warnings(action="ignore"))
        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.no_grad())
        stack.enter_context(torch.random.fork_rng(devices=[]))
        torch.default_generator.manual_seed(0)
        yield
