"""Opens a file by its kind of packing, and writes the plain file a block at a time."""

import gzip
import lzma
import os
import zlib
from collections.abc import Callable, Iterator
from typing import IO, cast
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile, ZipFile, ZipInfo

from tessera_core.tables.signatures import OLD_EXCEL, START_BYTES, empty_file, packing_of
from tessera_core.tables.unpacking import Request, only_part, too_large
from tessera_core.tables.violations import UnusableFile

_BLOCK_BYTES = 1 << 20
# How many times larger a workbook's cells are in memory than in its unzipped files, at most.
_CELL_EXPANSION = 16
_OF_WORKBOOKS = {"xl/workbook.xml", "xl/workbook.bin", "META-INF/manifest.xml"}
_OF_INSPECT_LOGS = {"_journal/start.json", "header.json"}
_OF_FILE_MANAGERS = {"__MACOSX", "Thumbs.db", "desktop.ini"}
_IS_ENCRYPTED = 1
_DAMAGE = (
    BadZipFile,
    EOFError,
    KeyError,
    OSError,
    ParseError,
    ValueError,
    lzma.LZMAError,
    zlib.error,
)


def write_plain(
    file: IO[bytes], plain: IO[bytes], request: Request, allow_memory: Callable[[int], None]
) -> bool:
    """Returns whether it was a workbook. Until it returns, it may yet raise UnusableFile."""
    file.seek(0)
    packing = packing_of(file.read(START_BYTES))
    file.seek(0)
    size = 0
    try:
        blocks, is_sheet = _blocks(file, packing, request, allow_memory)
        for block in blocks:
            if not size and packing_of(block):
                raise UnusableFile(
                    "compressed_file",
                    "It holds another archive or a workbook. Take that out, and give it instead.",
                )
            if (size := size + len(block)) > request.max_bytes:
                raise too_large(request)
            plain.write(block)
    except NotImplementedError:
        message = "It is packed by an unusual method. Zip it with Deflate, or give the file in it."
        raise UnusableFile("compressed_file", message) from None
    except _DAMAGE:
        message = "It is damaged or cut short. Download or export it again."
        raise UnusableFile("unparseable_file", message) from None
    if not size:
        raise empty_file()
    return is_sheet


def _blocks(
    file: IO[bytes], packing: str | None, request: Request, allow_memory: Callable[[int], None]
) -> tuple[Iterator[bytes], bool]:
    def workbook(archive: ZipFile | None, size: int) -> tuple[Iterator[bytes], bool]:
        if size > request.max_decoded_bytes:
            raise too_large(request)
        # The workbook library stops at the last cell, before the checksum that follows it.
        if archive and archive.testzip():
            raise BadZipFile
        allow_memory(min(_CELL_EXPANSION * size, request.max_decoded_bytes))
        from tessera_core.tables.unpacking.workbooks import sheet_as_csv  # Loads polars.

        file.seek(0)
        return sheet_as_csv(file.read(), archive, request.part), True

    if packing == OLD_EXCEL:
        return workbook(None, file.seek(0, os.SEEK_END))
    if packing == "zip":
        archive = ZipFile(file)
        if any(each.flag_bits & _IS_ENCRYPTED for each in archive.infolist()):
            raise UnusableFile("encrypted_file", "It has a password. Give the file that is in it.")
        if _OF_WORKBOOKS.intersection(archive.namelist()):
            return workbook(archive, sum(each.file_size for each in archive.infolist()))
        stream = _member(archive, request)
    elif packing == "gzip":
        stream = cast(IO[bytes], gzip.GzipFile(fileobj=file))
    elif packing == "zstd":
        import pyarrow as pa

        stream = pa.CompressedInputStream(file, "zstd")
    else:
        raise UnusableFile(
            "compressed_file",
            f"This is a {packing} archive, and only gzip, zstd and zip are read. "
            "Give the file that is in it.",
        )
    return iter(lambda: stream.read(_BLOCK_BYTES), b""), False


def _member(archive: ZipFile, request: Request) -> IO[bytes]:
    if _OF_INSPECT_LOGS.intersection(archive.namelist()[:1]):
        raise UnusableFile(
            "compressed_file",
            "This is an Inspect log in its compressed form. Turn it into JSON with "
            "`inspect log convert LOG --to json --output-dir FOLDER`, and use that.",
        )
    names = [each.filename for each in archive.infolist() if _is_content(each)]
    member = archive.getinfo(only_part(names, request.part, "file"))
    if member.file_size > request.max_bytes:
        raise too_large(request)
    return archive.open(member)


def _is_content(member: ZipInfo) -> bool:
    steps = member.filename.replace("\\", "/").split("/")
    is_hidden = steps[-1].startswith(".") or _OF_FILE_MANAGERS.intersection(steps)
    return member.file_size > 0 and not is_hidden
