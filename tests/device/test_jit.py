import os
import subprocess
import sys

CODE = "import cellpulse as c; print(c.simulate(c.Circuit(2, 0, 1, 1, float('inf')), [1], 1)[0])"


def test_kernels_run_with_no_folder_to_cache_them_in():
    # Root can write anywhere, so numba is offered only the one folder, which cannot be made.
    locked = {
        "NUMBA_CACHE_DIR": "/dev/null/cache",
        "NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator",
    }
    result = subprocess.run(
        [sys.executable, "-c", CODE], env=os.environ | locked, capture_output=True
    )
    assert (result.stdout, result.stderr) == (b"2.0\n", b"")
