"""Fits a side request, such as the one for a summary, into a context window that may be smaller than we think."""

from collections.abc import Callable

from looplab.errors import ModelError
from looplab.providers import model_faults, tokens
from looplab.wire import Reply, Request

SMALLEST_WINDOW = 2048  # In tokens. An overflow at this size has some other cause.


def ask_until_it_fits(ask: Callable[[Request], Reply], request_within: Callable[[int], Request], window: int) -> Reply:
    """Send `request_within(window)`. Each time that the model finds it too long, ask for one about half the size."""
    while True:
        request = request_within(window)
        try:
            return ask(request)
        except ModelError as error:
            if not model_faults.is_overflow(error) or window < SMALLEST_WINDOW:
                raise
            # A request is made to fill half of its window, so its own size serves as the next one.
            window = min(window // 2, tokens.estimate(request), model_faults.stated_window(error) or window)
