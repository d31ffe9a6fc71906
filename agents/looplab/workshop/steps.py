"""The steps of a script for the scripted model, as the lessons, the exercises' checks and the tests write them."""

from typing import Any

from looplab.wire import Json


def use(name: str, /, **arguments: Any) -> Json:
    """A step of a script: make this call, whatever came before."""
    return batch((name, arguments))


def batch(*calls: tuple[str, Json]) -> Json:
    """A step that makes several (name, arguments) calls in one reply."""
    return {"calls": [{"name": name, "input": given} for name, given in calls], "force": True, "expect_error": True}


def say(text: str = "Done.") -> Json:
    """A step that answers. `{result}` in the text quotes the latest result."""
    return {"text": text, "expect_error": True}
