"""Fresh virtual environments, which see nothing of the checkout."""

import os
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

ROOT = Path(__file__).parents[3]
THOROUGH = "DCNOPS_TEST_ALL" in os.environ
EXAMPLES = ROOT / "examples"
# Of examples/onnxruntime_model.py on ones: Swish of the number of points inside the image.
EXAMPLE_OUTPUT = "features: 8.99889 8.99889 5.98516 2.85772 8.99889 8.99889 5.98516 2.85772\n"


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


class Environment:
    def __init__(self, folder, *, borrow=False):
        """With `borrow`, it takes the dependencies that it lacks from this one, to save time."""
        venv.create(folder / "venv", symlinks=True)
        self.folder, self.bin = folder, folder / "venv" / "bin"
        hidden = ("PYTHONPATH", "DCNOPS_PLUGIN", "LD_LIBRARY_PATH")
        self.variables = {name: value for name, value in os.environ.items() if name not in hidden}
        if borrow:
            (packages,) = folder.glob("venv/lib/python*/site-packages")
            (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))

    def run(self, *command):
        return run(*command, env=self.variables, cwd=self.folder)

    def python(self, *arguments):
        return self.run(self.bin / "python", *arguments)

    def pip(self, *arguments):
        return self.run(sys.executable, "-m", "pip", "--python", self.bin / "python", *arguments)

    def install(self, *requirements):
        self.pip("install", "--no-compile", *requirements)

    def distributions(self):
        code = "import importlib.metadata as m; print(*(d.name for d in m.distributions()))"
        return set(self.python("-c", code).split())

    def check_example(self):
        library = self.python("-c", "import dcnops; print(dcnops.library_path())")
        assert Path(library).is_relative_to(self.folder)
        self.python(EXAMPLES / "onnxruntime_model.py", "dcn.onnx")
        assert self.python(EXAMPLES / "onnxruntime_run.py", "dcn.onnx") == EXAMPLE_OUTPUT
