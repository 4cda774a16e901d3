"""Writes elements of a region's result out as sums of samples, each times some factors."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import onnx_ir as ir

from dcnops._convert.analysis import contraction, indexing
from dcnops._convert.analysis.elements import Elements
from dcnops._convert.analysis.normal import Kind, NormalForm, constant_value
from dcnops._convert.patterns.regions import Region
from dcnops._convert.patterns.samplers import Unrelated

ONE = constant_value(np.float32(1))
_MOST_TERMS = 2**22


@dataclass(frozen=True)
class Block:
    """Terms that are alike: each column is an element of `value`, times its factors."""

    value: ir.Value
    index: np.ndarray
    owner: np.ndarray
    """The column of the result that each belongs to."""
    factors: tuple[Elements, ...] = ()

    def onward(self, value: ir.Value, columns: Any, index: np.ndarray) -> "Block":
        return Block(value, index, self.owner[columns], tuple(f[columns] for f in self.factors))

    def times(self, *factors: Elements) -> "Block":
        return replace(self, factors=self.factors + factors)

    def scaled(self, scale: Any) -> "Block":
        return self.times(Elements.of(ONE, np.zeros_like(self.index), scale))


def expand(
    form: NormalForm, region: Region, index: np.ndarray, only_first: bool = False
) -> Iterator[Block]:
    """Each block is of a sampler, or of something that is added to the samples.

    Signs are dropped, since they are part of a gather's bilinear shares. If one mattered
    otherwise, the proof would fail.
    """
    stack = [Block(region.end, index, np.arange(index.shape[1]))]
    while stack:
        block = stack.pop()
        flow = region.flows.get(block.value)
        if flow is None or not flow.carriers:
            yield block
        else:
            stack.extend(reversed(_sources(form, block, flow.carriers, only_first)))


def without_shares(form: NormalForm, block: Block, shares: set[ir.Value]) -> Iterator[Block]:
    """Drops a gather's bilinear shares, and keeps a mask that was multiplied into them."""
    at = next((at for at, f in enumerate(block.factors) if f.tensors[0] in shares), None)
    if at is None:
        yield block
        return
    (value,), index = block.factors[at].tensors, block.factors[at].index
    rest = replace(block, factors=block.factors[:at] + block.factors[at + 1 :])
    step, blocks = form.step(value), [rest]
    if step.kind is Kind.MOVE:
        blocks = [
            rest.onward(rest.value, part, rest.index[:, part]).times(Elements.of(source, found))
            for source, part, found in indexing.moved(form, value, index)
        ]
    elif step.op_type == "Mul":
        reads = ((source, indexing.broadcast(form, value, source, index)) for source in step.data)
        blocks = [rest.times(*(Elements.of(*read) for read in reads))]
    for each in blocks:
        yield from without_shares(form, each, shares)


def _sources(
    form: NormalForm, block: Block, carriers: tuple[int, ...], only_first: bool
) -> list[Block]:
    value, step = block.value, form.step(block.value)
    if step.kind is Kind.MOVE:
        return [block.onward(*read) for read in indexing.moved(form, value, block.index)]
    if step.kind is Kind.SUM:
        product = contraction.read(form, value)
        count = 1 if only_first else product.terms
        if count * block.index.size > _MOST_TERMS:
            raise Unrelated
        reads = list(zip(contraction.factors(step), product.reads(block.index, count), strict=True))
        source, index = reads.pop(carriers[0])
        terms = block.onward(source, np.arange(len(block.owner)).repeat(count), index)
        terms = terms.times(*(Elements.of(*read) for read in reads))
        biases = (
            replace(block, value=b, index=i) for b, i in contraction.bias(form, value, block.index)
        )
        return [terms if product.scale == 1 else terms.scaled(product.scale), *biases]

    reads = [(source, indexing.broadcast(form, value, source, block.index)) for source in step.data]
    if step.op_type not in ("Mul", "Div", "Where"):
        return [replace(block, value=source, index=index) for source, index in reads]
    source, index = reads.pop(carriers[0])
    terms, other = replace(block, value=source, index=index), Elements.of(*reads[0])
    with np.errstate(all="ignore"):
        return [
            terms.scaled(1 / other.numbers(form)) if step.op_type == "Div" else terms.times(other)
        ]
