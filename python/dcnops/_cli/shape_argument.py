"""Input shapes as people type them, or paste them from trtexec, OpenVINO, onnxsim or Python."""

import re

from dcnops._errors import ModelError

_SIZE = r"(?:\d+|-1|\?|none|batch(?:_size)?|n)"
_SEPARATOR = r"(?:\s*[,x×*]\s*|\s+)"  # noqa: RUF001
_LIST = rf"{_SIZE}(?:{_SEPARATOR}{_SIZE})*"
_SIZES = rf"(?:(?:torch\.size\()?[\[(]\s*{_LIST}\s*,?\s*[\])]\)?|{_LIST})"
_UNNAMED = re.compile(_SIZES, re.IGNORECASE)
# A name may itself hold a colon and digits, as `input:0` does.
_NAMED = re.compile(
    rf"\s*(.+?)\s*(?:[=:]|(?=[\[(]))\s*({_SIZES})\s*(?:[,;]\s*(?=[^\d\s?-])|[,;]?$)", re.IGNORECASE
)


def input_shapes(text: str) -> dict[str, list[int | None]]:
    """By input name, which is "" if there is none. A size of None stays dynamic."""
    text = text.strip().removeprefix("{").removesuffix("}")
    if _UNNAMED.fullmatch(text):
        return {"": _sizes(text)}
    matches = list(_NAMED.finditer(text))
    if not matches or "".join(match[0] for match in matches) != text:
        raise ModelError(f"{text!r} is not like image=1,3,640,640")
    return {match[1].strip("'\""): _sizes(match[2]) for match in matches}


def _sizes(text: str) -> list[int | None]:
    found = re.findall(_SIZE, text, re.IGNORECASE)
    return [int(size) if size.isdecimal() else None for size in found]
