"""Any of our nodes as an operation of OpenVINO's, and what those of one model share."""

import atexit
import contextlib
import gc
import threading
import weakref
from collections.abc import Sequence
from typing import Any

import openvino as ov

from dcnops.openvino._runner import Pool, Runner, listed


class Operation(ov.Op):
    compilation: "Compilation"

    def __init__(self, inputs: Any = None, description: dict[str, str] | None = None) -> None:
        self.description = dict(description or dict.fromkeys(("layer", "kind", "attributes"), ""))
        self.runner: Any = None
        super().__init__(self)
        self.compilation.operations.append(self)
        if inputs is not None:
            self.set_arguments(inputs)
            self.constructor_validate_and_infer_types()

    def visit_attributes(self, visitor: Any) -> bool:
        visitor.on_attributes(self.description)
        return True

    def validate_and_infer_types(self) -> None:
        """OpenVINO calls it whenever an input is replaced, so no runner has stale weights."""
        inputs = self.input_values()
        self.runner = Runner(inputs, **self.description)
        shape = self.runner.output_shape(inputs)
        self.set_output_type(0, inputs[0].get_element_type(), shape)

    def clone_with_new_inputs(self, inputs: Sequence[ov.Output]) -> ov.Node:
        if not self.compilation.is_done:
            return type(self)(inputs, self.description)
        # With dynamic shapes, each request makes a clone only to read its output's shape. One of
        # our own would never be freed.
        return ov.op.Parameter(self.get_output_element_type(0), self.runner.output_shape(inputs))

    def has_evaluate(self) -> bool:
        return True

    def evaluate(self, outputs: Sequence[ov.Tensor], inputs: Sequence[ov.Tensor]) -> bool:
        pools, pool = self.compilation.idle_pools, None
        with contextlib.suppress(IndexError):
            pool = pools.pop()
        try:
            self.runner.run([*listed(inputs), outputs[0]], pool and pool.threads)
        finally:
            if pool:
                pools.append(pool)
        return True


class Compilation:
    """Its `with` block is the time in which OpenVINO reads and compiles the model."""

    def __init__(self) -> None:
        # From its cache, OpenVINO makes an operation by its class alone.
        self.operation: type[Operation] = type("Dcnops", (Operation,), {"compilation": self})
        self.operations: list[Operation] = []
        self.idle_pools: list[Pool] = []
        self.is_done = False

    def __enter__(self) -> "Compilation":
        return self

    def __exit__(self, *exception: object) -> None:
        self.is_done = True
        _done.append(self)
        _release_unused()

    def serve(self, compiled: ov.CompiledModel) -> None:
        streams = max(int(compiled.get_property("NUM_STREAMS")), 1)
        threads = compiled.get_property("INFERENCE_NUM_THREADS") // streams
        if self.operations and threads > 1:
            # Now, since a thread that starts within a request would inherit its pinning to a core.
            self.idle_pools += [Pool(threads) for _ in range(streams)]
        weakref.finalize(compiled, _release_unused).atexit = False

    def release_unused(self) -> None:
        """Empties the operations that nothing reads, which are those whose graph is gone.

        OpenVINO never frees an operation written in Python, and each holds all nodes before it.
        """
        for operation in self.operations[::-1]:
            if not (operation.get_output_size() and operation.output(0).get_target_inputs()):
                operation.set_arguments([])
                operation.runner = None
        self.operations[:] = [operation for operation in self.operations if operation.runner]
        if not self.operations:
            self.idle_pools.clear()
            _done.remove(self)


_done: list[Compilation] = []
_releasing = threading.Lock()


def _release_unused() -> None:
    """A request may outlive its compiled model, so each call looks at all models again."""
    if _releasing.acquire(blocking=False):  # the garbage collector may call it from within itself
        try:
            for compilation in _done[:]:
                compilation.release_unused()
        finally:
            _releasing.release()


@atexit.register
def _await_requests() -> None:
    """A request that called into Python after this point would abort the process."""
    for each in gc.get_objects() if _done else ():
        with contextlib.suppress(RuntimeError):  # its own failure
            if type(each) is ov.InferRequest:
                each.wait()
            elif type(each) is ov.AsyncInferQueue:
                each.wait_all()
