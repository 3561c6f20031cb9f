import os
import shutil
import subprocess


def pytest_collection_modifyitems(config, items):
    """Tests that need a GPU are deselected where the system's Python has no TensorRT."""
    python = shutil.which(os.environ.get("CELLPULSE_TENSORRT_PYTHON", "/usr/bin/python3"))
    needy = [item for item in items if item.get_closest_marker("gpu")]
    command = [python, "-c", "import tensorrt"]
    if needy and (not python or subprocess.run(command, capture_output=True).returncode):
        config.hook.pytest_deselected(items=needy)
        items[:] = [item for item in items if item not in needy]
