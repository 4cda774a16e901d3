"""One function for all the nodes of an operator.

ONNX's overloads would give each node its own, but ONNX Runtime 1.17 cannot read them, and 1.18 to
1.26 silently run one of them at every node. So a function holds every form, in a tree of Ifs, and
an attribute selects one. ONNX Runtime folds the Ifs away as it loads.

In doing so, ONNX Runtime 1.26 frees the larger constants of a branch while they are still in use.
So no branch holds a constant, or anything of that size that could be folded into one.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import GraphProto, NodeProto, TensorProto, helper

from dcnops._errors import Refusal
from dcnops._schema import DOMAIN

SELECTOR = "form"


def assemble(
    op_type: str, forms: Sequence[GraphProto], attributes: Collection[str], opset: int
) -> onnx.FunctionProto:
    several = len(forms) > 1
    body = _select(forms, opset) if several else list(forms[0].node)
    roles = [value.name for value in forms[0].input]
    names = sorted(attributes) + [SELECTOR] * several
    opsets = [helper.make_opsetid("", opset)]
    function = helper.make_function(DOMAIN, op_type, roles, ["y"], body, opsets, names)
    try:
        onnx.checker.check_function(function)
    except onnx.checker.ValidationError:
        raise Refusal(f"their standard form needs a later opset than {opset}") from None
    # The oldest opset with the same operators stays valid if another tool moves the model's.
    versions = (onnx.defs.get_schema(node.op_type, opset).since_version for node in _walk(body))
    function.opset_import[0].version = max(versions)
    return function


def _select(forms: Sequence[GraphProto], opset: int) -> list[NodeProto]:
    mixed = len({_type(form.output[0]) for form in forms}) > 1
    common = TensorProto.FLOAT if mixed else _type(forms[0].output[0])
    body, branches = [*_selector(len(forms), opset), *_hide_shapes(forms[0])], []
    for index, form in enumerate(forms):
        scope = f"form{index}_"
        own = [_scoped(node, scope) for node in form.node]
        body += [node for node in own if node.op_type == "Constant"]
        first = [
            _cast(f"any_{value.name}", scope + value.name, _type(value)) for value in form.input
        ]
        last = _cast(f"{scope}y", f"{scope}result", common)
        branches.append([*first, *(node for node in own if node.op_type != "Constant"), last])
        if index:
            body.append(_constant(f"index{index}", np.array(index, np.int64)))
            body.append(helper.make_node("Less", ["selector", f"index{index}"], [f"before{index}"]))
    (choice,) = _tree(branches, 0, len(forms))
    if mixed:
        return [*body, choice, helper.make_node("CastLike", [choice.output[0], "x"], ["y"])]
    choice.output[0] = "y"
    return [*body, choice]


def _tree(branches: list[list[NodeProto]], begin: int, end: int) -> list[NodeProto]:
    """Nodes of which the last gives the result of the selected branch."""
    if end - begin == 1:
        return branches[begin]
    middle = (begin + end) // 2
    halves: dict[str, Any] = {}
    for name, span in (("then_branch", (begin, middle)), ("else_branch", (middle, end))):
        half = _tree(branches, *span)
        result = onnx.ValueInfoProto(name=half[-1].output[0])
        halves[name] = helper.make_graph(half, name, [], [result])
    return [helper.make_node("If", [f"before{middle}"], [f"choice{middle}"], **halves)]


def _selector(count: int, opset: int) -> Iterator[NodeProto]:
    """The attribute as a tensor."""
    if opset >= 12:
        yield _reading("Constant", [], "selector", "value_int")
    else:  # where Constant has no attribute of that type
        yield _constant("row", np.zeros((1, count), np.float32))
        yield _reading("EyeLike", ["row"], "one_hot", "k")
        yield helper.make_node("ArgMax", ["one_hot"], ["selector"], axis=1, keepdims=0)


def _hide_shapes(form: GraphProto) -> Iterator[NodeProto]:
    """Reshapes each input to its own shape, by a way that inference and folding cannot follow.

    They visit the forms of other nodes too, which do not fit these inputs.
    """
    yield _constant("zero", np.array(0, np.int64))
    yield _constant("seven_axes", np.ones(7, np.int64))
    for role in (value.name for value in form.input):
        shape, shapes, hidden = f"{role}_shape", f"{role}_shapes", f"{role}_hidden"
        yield helper.make_node("Shape", [role], [shape])
        yield helper.make_node("SequenceConstruct", [shape, "seven_axes"], [shapes])
        yield helper.make_node("SequenceAt", [shapes, "zero"], [hidden])
        yield helper.make_node("Reshape", [role, hidden], [f"any_{role}"])


def _type(value: onnx.ValueInfoProto) -> int:
    return value.type.tensor_type.elem_type


def _scoped(node: NodeProto, scope: str) -> NodeProto:
    copy = NodeProto()
    copy.CopyFrom(node)
    for values in (copy.input, copy.output):
        values[:] = [name and scope + name for name in values]
    return copy


def _cast(source: str, result: str, to: int) -> NodeProto:
    return helper.make_node("Cast", [source], [result], to=to)


def _constant(name: str, array: np.ndarray) -> NodeProto:
    return helper.make_node("Constant", [], [name], value=onnx.numpy_helper.from_array(array))


def _reading(op_type: str, inputs: list[str], output: str, attribute: str) -> NodeProto:
    """A node whose `attribute` takes the value of the selector."""
    node = helper.make_node(op_type, inputs, [output])
    node.attribute.add(name=attribute, type=onnx.AttributeProto.INT, ref_attr_name=SELECTOR)
    return node


def _walk(body: Iterable[NodeProto]) -> Iterator[NodeProto]:
    for node in body:
        yield node
        for attribute in node.attribute:
            yield from _walk(attribute.g.node)
