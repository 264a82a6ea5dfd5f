import re
from pathlib import Path


def test_the_examples_run_one_after_another():
    text = (Path(__file__).parents[1] / "README.md").read_text(encoding="utf-8")
    blocks, names = re.findall(r"```python\n(.*?)```", text, re.DOTALL), {}
    for block in blocks:
        exec(block, names)
    assert len(blocks) == 7
    assert (
        len(names["se"].HiPPOAnomalyDetector().fit([names["signal"]]).find([names["faulty"]])) == 1
    )
