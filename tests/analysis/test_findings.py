from types import SimpleNamespace

import numpy as np
import pytest

from rlx.analysis.findings import findings
from rlx.config.schema import Finding


def group(label, *curves):
    records = [SimpleNamespace(curves={"tag": SimpleNamespace(values=np.array(own, float))}) for own in curves]
    return SimpleNamespace(label=label, environment="task", largest_run=None, counted=records)


LOW, WIDE, HIGH = group("low", [0, 2], [2, 2]), group("wide", [0], [6]), group("high", [9], [11])


@pytest.mark.parametrize(
    ("groups", "sentence"),
    [
        ([LOW, HIGH], "high 10.00; low 1.50. No intervals overlap, so this order is clear."),
        ([LOW, WIDE], "wide 3.00; low 1.50. The intervals overlap, so this order may be chance."),
        (
            [LOW, WIDE, HIGH],
            "high 10.00; wide 3.00; low 1.50. The intervals set apart only these: high, then wide and low.",
        ),
        ([LOW, group("lone", [50])], "lone 50.00; low 1.50. With one seed, any difference may be chance."),
    ],
)
def test_an_order_is_claimed_only_where_the_intervals_bear_it_out(groups, sentence):
    assert list(findings(groups, [Finding(what="It", tag="tag", over="run")])) == [f"It: {sentence}"]
