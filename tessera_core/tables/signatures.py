"""What a file's first bytes show it to be."""

import re

from tessera_core.tables.violations import UnusableFile

START_BYTES = 512
OLD_EXCEL = "Excel"
_PACKINGS = {
    "gzip": rb"\x1f\x8b",
    "zip": rb"PK(\x03\x04|\x05\x06|\x07\x08)",
    "zstd": rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18",  # The second is a frame to be skipped.
    OLD_EXCEL: rb"\xd0\xcf\x11\xe0",
    "bzip2": rb"BZh[1-9]1AY&SY",
    "xz": rb"\xfd7zXZ\x00",
    "7-Zip": rb"7z\xbc\xaf\x27\x1c",
    "RAR": rb"Rar!\x1a\x07",
    "LZ4": rb"\x04\x22\x4d\x18",
    "tar": rb"(?!PAR1)(?s:.{257})ustar(\x00|  \x00)",
}
# Binary data follows the magic word, unlike in a CSV header that happens to begin with it.
_PARQUET = rb"PAR[1E]([\x00-\x08\x0e-\x1f]|(?s:.*)\x00PAR[1E]\Z)"
# After any byte-order mark. A list of objects counts, so that it is refused for what it is.
_STARTS_AS_JSON = rb'[\x80-\xff\s]*(\[\s*)?\{\s*"'


def packing_of(start: bytes) -> str | None:
    """The kind of archive or workbook, if it is one."""
    return next((name for name, each in _PACKINGS.items() if re.match(each, start)), None)


def format_of(start: bytes) -> str:
    if start.startswith(b"PAR1"):
        return "parquet"
    return "jsonl" if re.match(_STARTS_AS_JSON, start.replace(b"\0", b"")) else "csv"


def check_signature(data: bytes, file_format: str) -> None:
    """Refuses a stored file that is not what it was declared to be."""
    if not data:
        raise empty_file()
    if packing_of(data):
        raise UnusableFile(
            "compressed_file",
            "This archive or workbook was stored by a version that could not read it. "
            "Upload it again.",
        )
    if file_format != "parquet" and re.match(_PARQUET, data):
        raise UnusableFile(
            "format_mismatch", 'This is a Parquet file. Upload it with the format "parquet".'
        )
    if file_format == "parquet" and not data.startswith(b"PAR"):
        raise UnusableFile(
            "format_mismatch",
            'This is not a Parquet file. If it is CSV, upload it with the format "csv".',
        )


def empty_file() -> UnusableFile:
    return UnusableFile("empty_file", "The file is empty. Export it again and upload that.")
