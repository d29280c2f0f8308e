"""Uses FFmpeg filters for the frame properties that PyAV does not expose."""

import av
from av.filter import Graph


def is_top_field_first(frame: av.VideoFrame) -> bool:
    """Returns whether the top field of the interlaced `frame` is displayed first."""
    return _apply_filter(frame, "select", "eq(interlace_type,TOPFIRST)") is not None


def remove_display_matrix(frame: av.VideoFrame) -> av.VideoFrame:
    """Returns a reference to the pixels of `frame`, without its display matrix."""
    result = _apply_filter(frame, "sidedata", "mode=delete:type=DISPLAYMATRIX")
    assert result is not None
    return result


def _apply_filter(frame: av.VideoFrame, name: str, arguments: str) -> av.VideoFrame | None:
    graph = Graph()
    graph.threads = 1
    source = graph.add_buffer(
        width=frame.width, height=frame.height, format=frame.format, time_base=frame.time_base
    )
    graph.link_nodes(source, graph.add(name, arguments), graph.add("buffersink")).configure()
    graph.vpush(frame)
    try:
        return graph.vpull()
    except av.BlockingIOError:  # the filter dropped the frame
        return None
