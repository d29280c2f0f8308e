"""Names the side data of frames and streams, and passes HDR10 static metadata to encoders."""

import struct

import av
from av.sidedata.sidedata import Type
from av.stream import Stream

SPHERICAL, STEREO_3D = "360-degree (spherical) projection", "stereo 3D layout"
MASTERING_DISPLAY, LIGHT_LEVEL = "HDR10 mastering display", "HDR10 content light level"
DOLBY_VISION, HDR10_PLUS = "Dolby Vision metadata", "HDR10+ metadata"
ICC_PROFILE, AMBIENT_LIGHT = "ICC profile", "ambient viewing environment"
# A type that is absent from these tables is named as FFmpeg names it. An empty name marks data
# that describes the bitstream instead of the content, or that is checked separately.
FRAME_SIDE_DATA_NAMES = {
    Type.A53_CC: "closed caption data",
    Type.AFD: "active format description",
    Type.AMBIENT_VIEWING_ENVIRONMENT: AMBIENT_LIGHT,
    Type.CONTENT_LIGHT_LEVEL: LIGHT_LEVEL,
    Type.DOVI_METADATA: DOLBY_VISION,
    Type.DOVI_RPU_BUFFER: DOLBY_VISION,
    Type.DYNAMIC_HDR_PLUS: HDR10_PLUS,
    Type.EXIF: "EXIF metadata",
    Type.ICC_PROFILE: ICC_PROFILE,
    Type.MASTERING_DISPLAY_METADATA: MASTERING_DISPLAY,
    Type.S12M_TIMECODE: "per-frame timecode",
    Type.SEI_UNREGISTERED: "vendor-specific SEI data",
    Type.SPHERICAL: SPHERICAL,
    Type.STEREO3D: STEREO_3D,
    **dict.fromkeys([Type.DISPLAYMATRIX, Type.GOP_TIMECODE, Type.PANSCAN, Type.VIEW_ID], ""),
    **dict.fromkeys([Type.VIDEO_ENC_PARAMS, Type.FILM_GRAIN_PARAMS], ""),
}
# These stay valid when the frames are encoded again.
PORTABLE_STREAM_SIDE_DATA_NAMES = {
    "ambient_viewing_environment": AMBIENT_LIGHT,
    "content_light_level": LIGHT_LEVEL,
    "frame_cropping": "cropping (clean aperture)",
    "icc_profile": ICC_PROFILE,
    "mastering_display_metadata": MASTERING_DISPLAY,
    "spherical": SPHERICAL,
    "stereo_3d": STEREO_3D,
}
STREAM_SIDE_DATA_NAMES = PORTABLE_STREAM_SIDE_DATA_NAMES | {
    "dovi_conf": DOLBY_VISION,
    "dynamic_hdr10_plus": HDR10_PLUS,
    "exif": "EXIF metadata",
    **dict.fromkeys(["audio_service_type", "cpb_properties", "display_matrix", "palette"], ""),
}
# UUIDs of the SEI messages in which x264, x265 and VideoToolbox identify themselves.
ENCODER_SEI_PREFIXES = tuple(map(bytes.fromhex, ["dc45e9bd", "2ca2de09", "47564adc"]))


def list_frame_side_data(frame: av.VideoFrame) -> set[str]:
    """Returns the names of the side data of `frame` that describes its content."""
    return {
        FRAME_SIDE_DATA_NAMES.get(data_type, f"{data_type.name} side data")
        for data_type, data in frame.side_data.items()
        if data_type != Type.SEI_UNREGISTERED or not bytes(data).startswith(ENCODER_SEI_PREFIXES)
    } - {""}


def list_stream_side_data(stream: Stream) -> set[str]:
    """Returns the names of the side data that the container stores for `stream`."""
    data_types = stream.cctx.coded_side_data if stream.cctx else {}
    return {STREAM_SIDE_DATA_NAMES.get(name, f"{name} side data") for name in data_types} - {""}


def has_portable_side_data(stream: av.VideoStream) -> bool:
    """Returns whether the container stores side data for `stream` that an output should keep."""
    return not PORTABLE_STREAM_SIDE_DATA_NAMES.keys().isdisjoint(stream.cctx.coded_side_data)


def build_hdr_parameters(frame: av.VideoFrame, encoder: str) -> list[str]:
    """Returns the HDR10 static metadata of `frame` as `key=value` parameters of `encoder`.

    `encoder` is `libx264`, `libx265` or `libsvtav1`.
    """
    display_key, light_key = {
        "libx264": ("mastering-display", "cll"),
        "libx265": ("master-display", "max-cll"),
        "libsvtav1": ("mastering-display", "content-light"),
    }[encoder]
    parameters = []
    if mastering := frame.side_data.get(Type.MASTERING_DISPLAY_METADATA):
        numbers = struct.unpack_from("20i", bytes(mastering))
        values = [n / (d or 1) for n, d in zip(numbers[::2], numbers[1::2], strict=True)]
        if encoder != "libsvtav1":  # in units of 0.00002 and of 0.0001 cd/m²
            values = [round(value * (50000 if i < 8 else 10000)) for i, value in enumerate(values)]
        rx, ry, gx, gy, bx, by, wx, wy, low, high = values
        parameters.append(
            f"{display_key}=G({gx},{gy})B({bx},{by})R({rx},{ry})WP({wx},{wy})L({high},{low})"
        )
    if light := frame.side_data.get(Type.CONTENT_LIGHT_LEVEL):
        max_content, max_average = struct.unpack_from("2I", bytes(light))
        parameters.append(f"{light_key}={max_content},{max_average}")
    return parameters
