"""Where TensorBoard shows what: the tags that come first, and the charts of its Custom Scalars tab."""

from collections.abc import Collection

from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.plugins.custom_scalar import layout_pb2, metadata
from tensorboard.util.tensor_util import make_tensor_proto

# TensorBoard orders its cards and its HParams columns by tag, and shows only the first few. These copies sort first.
HEADLINES = {
    "eval/return": "0_main/1_return",
    "train/td_error": "0_main/2_td_error",
    "value/overestimation": "0_main/3_overestimation",
}
SEED_COUNT = "0_main/4_seeds"
BANDED = {
    "eval/return": "Return",
    "train/td_error": "TD error",
    "value/overestimation": "Overestimation",
    "train/return": "Return in training",
    "value/error": "Error against exact values",
}


def band_tags(tag: str) -> tuple[str, str]:
    """Of the lower and the upper edge. They sort last."""
    return f"z_band/{tag}/low", f"z_band/{tag}/high"


def layout(banded: Collection[str] | None = None) -> Summary:
    """With a band for each of these tags, or else with plain lines."""
    value_charts = [_lines("Predicted and realised value", "value/(predicted|realised)")]
    if banded is None:
        categories = {"Value": [*value_charts, _lines("Overestimation", "value/overestimation")]}
    else:
        # TensorBoard draws them from the last to the first.
        categories = {"Mean over seeds ± standard error": [_band(tag) for tag in reversed(BANDED) if tag in banded]}
        if "value/overestimation" in banded:
            categories["Value"] = value_charts
    content = layout_pb2.Layout(category=[{"title": title, "chart": charts} for title, charts in categories.items()])
    tensor = make_tensor_proto(content.SerializeToString())
    value = Summary.Value(tag=metadata.CONFIG_SUMMARY_TAG, metadata=metadata.create_summary_metadata(), tensor=tensor)
    return Summary(value=[value])


def _lines(title: str, pattern: str) -> layout_pb2.Chart:
    return layout_pb2.Chart(title=title, multiline={"tag": [pattern + "$"]})


def _band(tag: str) -> layout_pb2.Chart:
    low, high = band_tags(tag)
    return layout_pb2.Chart(title=BANDED[tag], margin={"series": [{"value": tag, "lower": low, "upper": high}]})
