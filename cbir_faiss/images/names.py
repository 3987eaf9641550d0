"""What a file's or a folder's name says: a picture to read, one of a kind that isn't read, or a system's own folder."""

import re
from importlib.util import find_spec

EXTENSIONS = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".apng", ".webp", ".tif", ".tiff", ".gif", ".bmp"}
    | {".avif", ".avifs", ".heic", ".heics", ".heif", ".hif", ".psd", ".tga", ".ico", ".pcx", ".qoi", ".dds", ".sgi"}
    | {".jp2", ".j2k", ".j2c", ".jpc", ".jpf", ".jpx", ".pbm", ".pgm", ".ppm", ".pnm", ".pfm"}
)
RAW_EXTENSIONS = frozenset(
    {".3fr", ".arw", ".cr2", ".cr3", ".crw", ".dcr", ".dng", ".erf", ".fff", ".iiq", ".kdc", ".mef", ".mos", ".mrw"}
    | {".nef", ".nrw", ".orf", ".pef", ".raf", ".rw2", ".rwl", ".sr2", ".srf", ".srw"}
)
UNREAD_EXTENSIONS = frozenset(
    {".ai", ".bpg", ".cdr", ".cur", ".dcm", ".emf", ".eps", ".exr", ".fits", ".gpr", ".hdr", ".icns", ".jxl", ".jxr"}
    | {".kra", ".ora", ".pam", ".pict", ".psb", ".raw", ".svg", ".svgz", ".wdp", ".wmf", ".x3f", ".xcf", ".xpm"}
)
SYSTEM_FOLDER = re.compile(
    r"""
      [#@~](recycle|snapshots?|recently-snapshot|sharebin)      # a NAS's recycle bins and snapshots
    | @(eadir|__thumb|transcode)                                # a NAS's previews
    | \$recycle\.bin | system\ volume\ information              # Windows
    | s-1-5-21(-\d+)+                                           # a user's bin in an older Windows' RECYCLER
    | __macosx | network\ trash\ folder | ipod\ photo\ cache    # macOS
    | .*\.(lrdata|lrcat-data)                                   # Lightroom's previews and masks
    | lost\+found
    """,
    re.IGNORECASE | re.VERBOSE,
)
# Apple Photos, iPhoto and Aperture keep several previews of each picture beside the folder of originals.
APPLE_LIBRARIES = (".photoslibrary", ".photolibrary", ".migratedphotolibrary", ".aplibrary")
APPLE_ORIGINALS = ("originals", "masters")


def extension(path: str) -> str:
    """Return a file name's extension in lower case, with its dot, or "" if it has none."""
    _, dot, suffix = path.rpartition(".")
    return dot + suffix.lower() if dot and "/" not in suffix else ""


def is_image_name(path: str) -> bool:
    """Tell whether a name has the extension of a format that can be read. Camera RAW counts, extra or not."""
    return extension(path) in EXTENSIONS or is_raw_name(path)


def is_raw_name(path: str) -> bool:
    """Tell whether a name has the extension of a camera RAW file."""
    return extension(path) in RAW_EXTENSIONS


def readable_extensions() -> frozenset[str]:
    """Return the extensions that a build reads with the packages installed."""
    return EXTENSIONS | RAW_EXTENSIONS if find_spec("rawpy") else EXTENSIONS


def is_system_folder(name: str, parent: str) -> bool:
    """Tell whether the folder `name`, in the folder named `parent`, is a recycle bin, a snapshot or a preview cache."""
    if parent.lower().endswith(APPLE_LIBRARIES):
        return name.lower() not in APPLE_ORIGINALS
    return SYSTEM_FOLDER.fullmatch(name) is not None
