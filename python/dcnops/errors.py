"""The tool's errors, and safe printing of text that came from a model file."""


class ModelError(ValueError):
    """A model, file or option that cannot be used. The message is one line naming the cause."""

    def __init__(self, message: str) -> None:
        super().__init__(plain(message))


class Refusal(Exception):
    """Why one site cannot be rewritten. The rest of the model may still be."""


def plain(text: object) -> str:
    """`text` with control characters escaped, so that a name cannot steer a terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))


def summary(error: BaseException) -> str:
    """Another library's message on one line."""
    return " ".join(str(error).split())[:400] or type(error).__name__
