"""A node's attributes as the one line of text that detail/node/written.hpp reads."""

import re

import numpy as np
import onnx


def write_attributes(node: onnx.NodeProto) -> str:
    return " ".join(f"{_word(each.name)}={_value(each)}" for each in node.attribute)


def _value(attribute: onnx.AttributeProto) -> str:
    match attribute.type:
        case attribute.INT:
            return str(attribute.i)
        case attribute.INTS if attribute.ints:
            return ":".join(map(str, attribute.ints))
        case attribute.FLOAT:
            return str(np.float32(attribute.f))
        case attribute.STRING:
            return _word(attribute.s.decode(errors="replace"))
    return "?"


def _word(text: str) -> str:
    """No name or value that a node takes is changed by this."""
    return re.sub(r"[^\w.]", "?", text, flags=re.ASCII)
