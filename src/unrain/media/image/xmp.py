"""Edits XMP packets so that they describe the output file."""

import re

# Namespaces whose properties locate or describe a gain map, a depth map, a video or extended XMP.
POINTER_NAMESPACES = (
    "http://ns.adobe.com/hdr-gain-map/",
    "http://ns.adobe.com/xmp/note/",
    "http://ns.apple.com/HDRGainMap/",
    "http://ns.google.com/photos/1.0/container/",
    "http://ns.google.com/photos/1.0/depthmap/",
    "http://ns.google.com/photos/1.0/image/",
    "http://ns.google.com/photos/dd/1.0/",
)
POINTER_PROPERTIES = ("MotionPhoto", "MicroVideo")


def reset_orientation(xmp: bytes) -> bytes:
    """Returns `xmp` with its orientation set to upright."""
    return re.sub(rb"""(tiff:Orientation(?:=["']|>))\d""", rb"\g<1>1", xmp)


def remove_pointers(xmp: bytes) -> bytes:
    """Returns `xmp` without the properties that refer to other parts of the input file.

    Returns no bytes if it has such properties and is not well-formed.
    """
    if not any(name.encode() in xmp for name in (*POINTER_NAMESPACES, *POINTER_PROPERTIES)):
        return xmp
    from xml.dom import XMLNS_NAMESPACE, minidom
    from xml.parsers.expat import ExpatError

    def is_pointer(node: minidom.Element | minidom.Attr) -> bool:
        namespace = node.nodeValue if node.namespaceURI == XMLNS_NAMESPACE else node.namespaceURI
        return (namespace or "").startswith(POINTER_NAMESPACES) or (
            node.localName or ""
        ).startswith(POINTER_PROPERTIES)

    try:
        document = minidom.parseString(xmp.rstrip(b"\0"))
    except ExpatError:
        return b""
    for element in document.getElementsByTagName("*"):
        if is_pointer(element) and element.parentNode:
            element.parentNode.removeChild(element)
        for attribute in list(element.attributes.values()):
            if is_pointer(attribute):
                element.removeAttributeNode(attribute)
    return "".join(node.toxml() for node in document.childNodes).encode()
