"""Removes the conversions to and from NC4HW4 that MNN's converter puts around our nodes."""

from dcnops import _schema as schema
from dcnops._mnn import fields
from dcnops._mnn.table import Table

# How many leading inputs of a node with the layout nchw may be NC4HW4. The output is as X.
_BLOCKABLE = {
    schema.DCN_V1: 2,
    schema.DCN_V2: 3,
    schema.DCN_V2_PACKED: 1,
    schema.DCN_V1_MODULE: 1,
    schema.DCN_V2_MODULE: 1,
    schema.DCN_V3: 3,
    schema.DCN_V4: 2,
    schema.SAMPLE: 1,
    schema.SWISH: 1,
}


def drop_conversions(net: Table) -> None:
    """Has our nodes work in NC4HW4 wherever all that read their output take it."""
    ops = list(net.tables(fields.NET_OPS))
    read = {tensor for op in ops for tensor in _inputs(op)}
    named = set(net.texts(fields.NET_OUTPUTS))
    names = enumerate(net.texts(fields.NET_TENSORS))
    results = {tensor for tensor, name in names if name in named or tensor not in read}
    _bypass_conversions(ops, _dense_tensors(ops, results))
    net.set_tables(fields.NET_OPS, _without_unread_conversions(ops, results))


def _dense_tensors(ops: list[Table], results: set[int]) -> set[int]:
    """Those that must keep their format."""
    dense = set(results)
    for op in reversed(ops):
        if not _converts(op, fields.NCHW, fields.NC4HW4):
            dense.update(_inputs(op)[_blockable(op) :])
            if dense.intersection(_outputs(op)):
                dense.update(_inputs(op)[:1])
    return dense


def _bypass_conversions(ops: list[Table], dense: set[int]) -> None:
    in_blocks: dict[int, int] = {}  # for a tensor, the one that has its values in NC4HW4
    replaced: dict[int, int] = {}
    for op in ops:
        inputs, outputs = [replaced.get(tensor, tensor) for tensor in _inputs(op)], _outputs(op)
        if not (inputs and outputs):
            continue
        if _converts(op, fields.NC4HW4, fields.NCHW):
            in_blocks[outputs[0]] = inputs[0]
        elif _converts(op, fields.NCHW, fields.NC4HW4) and inputs[0] in in_blocks:
            replaced[outputs[0]] = in_blocks[inputs[0]]
        elif count := _blockable(op):
            if inputs[0] in in_blocks and outputs[0] not in dense:
                inputs[0], in_blocks[outputs[0]] = in_blocks[inputs[0]], outputs[0]
            inputs[1:count] = [in_blocks.get(tensor, tensor) for tensor in inputs[1:count]]
        op.set_numbers(fields.OP_INPUTS, inputs)


def _without_unread_conversions(ops: list[Table], results: set[int]) -> list[Table]:
    needed, kept = set(results), []
    for op in reversed(ops):
        if not _is(op, fields.TYPE_CONVERT) or needed.intersection(_outputs(op)):
            needed.update(_inputs(op))
            kept.append(op)
    return kept[::-1]


def _converts(op: Table, source: int, target: int) -> bool:
    if not _is(op, fields.TYPE_CONVERT):
        return False
    formats = op.table(fields.OP_PARAMETER)
    given = formats.number(fields.CONVERT_SOURCE, "b"), formats.number(fields.CONVERT_TARGET, "b")
    return given == (source, target)


def _blockable(op: Table) -> int:
    if not _is(op, fields.TYPE_PLUGIN):
        return 0
    plugin = op.table(fields.OP_PARAMETER)
    owner, _, kind = plugin.text(fields.PLUGIN_TYPE).partition(".")
    texts = {
        each.text(fields.ATTRIBUTE_KEY): each.text(fields.ATTRIBUTE_TEXT)
        for each in plugin.tables(fields.PLUGIN_ATTRIBUTES)
    }
    layout = texts.get("layout", "nhwc" if kind in (schema.DCN_V3, schema.DCN_V4) else "nchw")
    return _BLOCKABLE.get(kind, 0) if (owner, layout) == ("dcnops", "nchw") else 0


def _is(op: Table, kind: int) -> bool:
    return op.number(fields.OP_TYPE, "i") == kind


def _inputs(op: Table) -> list[int]:
    return op.numbers(fields.OP_INPUTS)


def _outputs(op: Table) -> list[int]:
    return op.numbers(fields.OP_OUTPUTS)
