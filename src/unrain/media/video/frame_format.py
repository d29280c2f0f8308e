"""Converts decoded video frames to `PlanarImage`s and back, in the file's own planes."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import av
import numpy as np
from av.sidedata.sidedata import Type
from av.video.frame import PictureType
from av.video.reformatter import ColorRange, Colorspace

from unrain.core.arrays import PixelArray
from unrain.core.color import (
    BT601,
    ColorEncoding,
    get_gray_encoding,
    get_rgb_encoding,
    get_ycbcr_encoding,
)
from unrain.core.image import PlanarImage, resize_image
from unrain.core.orientation import Orientation

MATRICES = {  # by AVColorSpace
    1: Colorspace.ITU709,
    **dict.fromkeys([5, 6], Colorspace.ITU601),
    7: Colorspace.SMPTE240M,
    **dict.fromkeys([9, 10], Colorspace.BT2020),
}
LUMA_WEIGHTS = {  # of red and blue
    Colorspace.ITU709: (0.2126, 0.0722),
    Colorspace.ITU601: BT601,
    Colorspace.SMPTE240M: (0.212, 0.087),
    Colorspace.BT2020: (0.2627, 0.0593),
}
PLANAR = re.compile(r"(yuv[aj]?4\d\dp|gray|gbra?p)((9|10|12|14|16)le)?")


@dataclass(frozen=True)
class FrameFormat:
    """How the frames of a video are stored. The first frame sets it for all."""

    width: int
    height: int
    pixel_format: str  # always planar
    color_range: ColorRange  # MPEG (limited) or JPEG (full)
    matrix: Colorspace
    color_encoding: ColorEncoding
    display_matrix: tuple[int, ...] | None
    interlaced: bool  # whether the fields are derained separately
    keep_rotation: bool = True  # whether results are stored as the input was, or upright

    @classmethod
    def from_frame(cls, frame: av.VideoFrame) -> FrameFormat:
        """Returns the format of `frame`."""
        name = _get_planar_format(frame.format)
        bits = av.VideoFormat(name).components[0].bits
        color_range = _get_color_range(frame)
        is_hd = min(frame.width, frame.height) >= 720  # untagged HD is BT.709, as players assume
        matrix = MATRICES.get(frame.colorspace, Colorspace.ITU709 if is_hd else Colorspace.ITU601)
        if name.startswith("yuv"):
            encoding = get_ycbcr_encoding(
                bits, color_range == ColorRange.JPEG, LUMA_WEIGHTS[matrix]
            )
        elif name.startswith("gray"):
            encoding = get_gray_encoding(2**bits - 1)
        else:
            encoding = get_rgb_encoding(2**bits - 1)
        data = frame.side_data.get(Type.DISPLAYMATRIX)
        display_matrix = tuple(np.frombuffer(bytes(data), np.int32).tolist()) if data else None
        interlaced = frame.interlaced_frame and frame.height >= 4 and not display_matrix
        return cls(
            *(frame.width, frame.height, name, color_range, matrix, encoding),
            *(display_matrix, interlaced),
        )

    @property
    def orientation(self) -> Orientation:
        """The transform from stored to upright frames."""
        matrix = self.display_matrix
        return Orientation.from_display_matrix(matrix) if matrix else Orientation()

    def conform_frame(self, frame: av.VideoFrame) -> av.VideoFrame:
        """Returns `frame` in this size, pixel format, range and matrix: usually `frame` itself."""
        color_range = _get_color_range(frame)
        matrix = MATRICES.get(frame.colorspace, self.matrix)
        size_and_format = self.width, self.height, self.pixel_format
        if self.color_encoding.kind != "ycbcr" or (
            color_range == self.color_range and matrix == self.matrix
        ):
            return frame.reformat(*size_and_format, interpolation="BICUBIC")
        return frame.reformat(
            *size_and_format,
            interpolation="BICUBIC",
            src_colorspace=matrix,
            dst_colorspace=self.matrix,
            src_color_range=color_range,
            dst_color_range=self.color_range,
        )

    def conform_frames(
        self, frames: Iterable[av.VideoFrame], warn: Callable[[str], None]
    ) -> Iterator[av.VideoFrame]:
        """Conforms each of `frames`, and calls `warn` once for each mid-stream change."""
        values: dict[str, list[object]] = {}
        for frame in frames:
            for name, value, action in (
                ("size", f"{frame.width}x{frame.height}", "scaled to"),
                ("pixel format", frame.format.name.replace("yuvj", "yuv"), "converted to"),
                (
                    "scan",
                    "interlaced scan" if frame.interlaced_frame else "progressive scan",
                    "encoded as",
                ),
                ("color primaries tag", frame.color_primaries, "tagged as"),
                ("transfer tag", frame.color_trc, "tagged as"),
            ):
                if value not in (seen := values.setdefault(name, [value])):
                    seen.append(value)
                    warn(f"its {name} changes, and frames of {value} are {action} {seen[0]}")
            yield self.conform_frame(frame)

    def to_image(self, frame: av.VideoFrame) -> PlanarImage:
        """Returns an upright copy of the color planes of the conformed `frame`."""
        planes = _get_plane_views(frame)[: 1 if self.color_encoding.kind == "gray" else 3]
        if self.color_encoding.kind == "rgb":
            planes = [np.dstack([planes[2], planes[0], planes[1]])]
        return PlanarImage(
            tuple(self.orientation.apply_orientation(p.copy()) for p in planes), self.color_encoding
        )

    def to_frame(self, original: av.VideoFrame, image: PlanarImage) -> av.VideoFrame:
        """Returns `original` with the pixels of the upright `image`, keeping tags and side data.

        `original` itself is modified if the size is the same. If `image` consists of several
        panels, the alpha plane is repeated for each.
        """
        planes = list(image.planes)
        if self.color_encoding.kind == "rgb":
            planes = [planes[0][..., channel] for channel in (1, 2, 0)]
        if len(original.planes) == 4:
            alpha = self.orientation.apply_orientation(_get_plane_views(original)[3])
            planes.append(np.tile(alpha, (1, image.shape[1] // alpha.shape[1])))
        if self.keep_rotation:
            planes = [self.orientation.undo_orientation(plane) for plane in planes]
        height, width = planes[0].shape
        frame = original.reformat(width, height)
        frame.make_writable()
        for view, plane in zip(_get_plane_views(frame), planes, strict=True):
            view[:] = resize_image(plane, (view.shape[0], view.shape[1]))
        frame.pict_type = PictureType.NONE  # or the encoder would copy the input's keyframes
        return frame


def has_alpha(video_format: av.VideoFormat) -> bool:
    """Returns whether `video_format` has an alpha component."""
    return len(video_format.components) in (2, 4)


def is_rgb(video_format: av.VideoFormat) -> bool:
    """Returns whether `video_format` stores RGB: directly, in a palette or in a Bayer mosaic."""
    return video_format.is_rgb or video_format.has_palette or video_format.is_bayer


def get_subsampling(video_format: av.VideoFormat) -> str:
    """Returns the lowest of 420, 422 and 444 that holds all the chroma of `video_format`."""
    if len(video_format.components) < 3:
        return "420"
    horizontal, vertical = video_format.chroma_width(4) < 4, video_format.chroma_height(4) < 4
    return "420" if horizontal and vertical else "422" if horizontal else "444"


def _get_color_range(frame: av.VideoFrame) -> ColorRange:
    is_full = frame.color_range == ColorRange.JPEG or (
        frame.color_range != ColorRange.MPEG and len(frame.format.components) < 3
    )
    is_full = is_full or is_rgb(frame.format) or frame.format.name.startswith("yuvj")
    return ColorRange.JPEG if is_full else ColorRange.MPEG


def _get_planar_format(video_format: av.VideoFormat) -> str:
    """Returns the planar pixel format that holds all of `video_format`."""
    if PLANAR.fullmatch(video_format.name):
        return video_format.name
    bits = max(component.bits for component in video_format.components)
    depth = "" if bits <= 8 else "10le" if bits <= 10 else "12le" if bits <= 12 else "16le"
    if has_alpha(video_format):
        is_ycbcr = len(video_format.components) == 4 and not video_format.is_rgb
        return f"yuva444p{depth}" if is_ycbcr else f"gbrap{depth}"
    if is_rgb(video_format):
        return f"gbrp{depth}"
    if len(video_format.components) < 3:
        return f"gray{depth}"
    return f"yuv{get_subsampling(video_format)}p{depth}"


def _get_plane_views(frame: av.VideoFrame) -> list[PixelArray]:
    """Returns a view (H, W) of each plane of the planar `frame`."""
    dtype = np.dtype(np.uint8 if frame.format.components[0].bits == 8 else np.uint16)
    return [
        np.ndarray((plane.height, plane.width), dtype, plane, 0, (plane.line_size, dtype.itemsize))
        for plane in frame.planes
    ]
