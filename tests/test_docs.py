import re
import runpy
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_the_api_examples_run(tmp_path):
    examples = re.findall(r"```python\n(.*?)```", (ROOT / "docs/api.md").read_text(), re.DOTALL)
    (tmp_path / "examples.py").write_text("\n".join(examples))
    assert {"fit", "readings", "forest"} <= set(runpy.run_path(str(tmp_path / "examples.py")))
