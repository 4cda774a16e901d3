"""Shows a test which of our kernels ran."""

from contextlib import contextmanager

from torch.utils._python_dispatch import TorchDispatchMode


class _Recorder(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, function, types, arguments=(), named=None):
        if function.namespace == "dcnops":
            self.calls.append((function.name(), arguments))
        return function(*arguments, **named or {})


@contextmanager
def kernel_calls():
    """A list of each call's name and arguments, on this thread."""
    with _Recorder() as recorder:
        yield recorder.calls
