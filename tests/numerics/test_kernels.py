import os
import subprocess
import sys

FILES = {
    "__init__.py": "",
    "constants.py": "FACTOR = 2\n",
    "unrelated.py": "OTHER = 1\n",
    "helpers.py": """
from sktime_ext._numerics.kernels import inner
from .constants import (
    FACTOR,
)
@inner()
def scaled(x):
    return FACTOR * x
""",
    "main.py": """
from sktime_ext._numerics.kernels import kernel
from . import helpers
@kernel
def run(x):
    return helpers.scaled(x)
""",
}
SCRIPT = """
from toy import main, unrelated
print(main.run(10), "cached" if main.run.stats.cache_hits else "compiled")
"""


def test_a_kernel_is_compiled_again_only_when_a_file_that_it_depends_on_changes(tmp_path):
    package = tmp_path / "toy"
    package.mkdir()
    for name, text in FILES.items():
        (package / name).write_text(text)

    def run():
        command = [sys.executable, "-B", "-c", SCRIPT]
        env = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        return subprocess.check_output(command, cwd=tmp_path, env=env, text=True).split()

    assert run() == ["20", "compiled"]
    (package / "unrelated.py").write_text("OTHER = 5\n")
    assert run() == ["20", "cached"]
    (package / "constants.py").write_text("FACTOR = 3\n")  # two imports away from the kernel
    assert run() == ["30", "compiled"]
