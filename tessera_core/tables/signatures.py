"""Refuses a file whose first bytes show that it is not what it was declared to be."""

import re

from tessera_core.tables.violations import UnusableFile

_ARCHIVES = {
    "gzip": rb"\x1f\x8b",
    "zip": rb"PK(\x03\x04|\x05\x06)",
    "bzip2": rb"BZh[1-9]1AY&SY",
    "xz": rb"\xfd7zXZ\x00",
    "Zstandard": rb"\x28\xb5\x2f\xfd",
    "7-Zip": rb"7z\xbc\xaf\x27\x1c",
    "RAR": rb"Rar!\x1a\x07",
    "LZ4": rb"\x04\x22\x4d\x18",
}
_OLD_EXCEL = b"\xd0\xcf\x11\xe0"
_ZIP_DIRECTORY_BYTES = 1 << 16
# Binary data follows the magic word, unlike in a CSV header that happens to begin with it.
_PARQUET = rb"PAR[1E]([\x00-\x08\x0e-\x1f]|(?s:.*)\x00PAR[1E]\Z)"


def check_signature(data: bytes, file_format: str) -> None:
    if not data:
        raise empty_file()
    is_workbook = data.startswith(b"PK") and b"xl/workbook" in data[-_ZIP_DIRECTORY_BYTES:]
    if is_workbook or data.startswith(_OLD_EXCEL):
        raise UnusableFile(
            "excel_file", "This is an Excel workbook. Save the sheet as CSV UTF-8 and upload that."
        )
    for archive, signature in _ARCHIVES.items():
        if re.match(signature, data):
            raise UnusableFile(
                "compressed_file",
                f"This is a {archive} archive. Unpack it and upload the CSV or Parquet file in it.",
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
