"""Small videos with specific streams and side data, made with the ffmpeg command."""

import re
import shlex
import subprocess
from pathlib import Path

import av
from samples import decode_video, get_planes

SPHERICAL_XML = (
    b"<rdf:SphericalVideo><GSpherical:Spherical>true</GSpherical:Spherical>"
    b"<GSpherical:Stitched>true</GSpherical:Stitched>"
    b"<GSpherical:StitchingSoftware>test</GSpherical:StitchingSoftware>"
    b"<GSpherical:ProjectionType>equirectangular</GSpherical:ProjectionType>"
    b"<GSpherical:StereoMode>top-bottom</GSpherical:StereoMode></rdf:SphericalVideo>"
)


def run_ffmpeg(arguments):
    subprocess.run(["ffmpeg", "-nostdin", "-y", "-v", "error", *shlex.split(arguments)], check=True)


def make_video(name, arguments="", *, frame_count=4, size="64x48", rate=25):
    """Encodes a test pattern to `name`. `arguments` may begin with more inputs."""
    source = f"testsrc2=s={size}:r={rate},trim=end_frame={frame_count}"
    run_ffmpeg(f"-f lavfi -i {source} {arguments} {name}")
    return Path(name)


def append_box(path, parent_types, box_type, payload):
    """Appends a box to the innermost of the nested `parent_types` in the MP4 at `path`."""
    box, data = (len(payload) + 8).to_bytes(4) + box_type + payload, bytearray(path.read_bytes())
    offset = data.rindex(b"moov") - 4  # moov follows mdat, so the chunk offsets stay valid
    for parent_type in parent_types:
        offset = data.index(parent_type, offset) - 4
        size = int.from_bytes(data[offset : offset + 4])
        data[offset : offset + 4] = (size + len(box)).to_bytes(4)
    data[offset + size : offset + size] = box
    path.write_bytes(data)
    return path


def add_spherical_box(path):
    """Appends a Spherical Video V1 box to the first track of the MP4 at `path`."""
    uuid = bytes.fromhex("ffcc8263f8554a938814587a02521fdd")
    return append_box(path, [b"moov", b"trak"], b"uuid", uuid + SPHERICAL_XML)


def add_captions(path, first_index=0):
    """Inserts CEA-608 data before each slice of the raw H.264 at `path`, from `first_index` on."""
    payload = b"\xb5\x00\x31GA94\x03\x41\xff\xfc\xc8\x49\xff"
    message = b"\x00\x00\x01\x06\x04" + bytes([len(payload)]) + payload + b"\x80"
    head, *slices = re.split(rb"(?=\x00\x00\x01[\x41\x65])", path.read_bytes())
    path.write_bytes(
        head + b"".join(message * (index >= first_index) + s for index, s in enumerate(slices))
    )
    return path


def read_planes(path):
    return [get_planes(frame) for frame in decode_video(path)]


def read_video_context(path):
    return av.open(str(path)).streams.video[0].cctx
