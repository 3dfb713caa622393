"""Opens a data file, through gzip if need be, and tells its format from its first bytes."""

import gzip
import io
import re
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from glmstats.errors import InputError
from glmstats.storage import examined, file_errors

#: The largest file that is read whole: 8 GB. It is held in memory several times over.
MOST_BYTES = 8 * 2**30
_BYTES_AT_ONCE = 2**27
_GZIP = b"\x1f\x8b"
_SIGNATURES = {
    "parquet": rb"PAR1",
    "workbook": rb"PK\x03\x04|\xd0\xcf\x11\xe0",
    "dta": rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01",
    "sav": rb"\$FL[23]",
    "por": rb".{40}ASCII SPSS PORT FILE",
    "sas7bdat": rb"\x00{12}\xc2\xea\x81\x60",
    "xport": rb"HEADER RECORD\*{7}LIB",
}
#: Enough of a file's start to hold any signature.
SIGNATURE_BYTES = 64


def format_of(data: bytes) -> str:
    """The key of the signature that the data start with, or "text"."""
    return next((name for name, signature in _SIGNATURES.items() if re.match(signature, data)), "text")


def source_name(location: str) -> str:
    return "standard input" if location == "-" else location


@contextmanager
def opened(location: str) -> Iterator[io.BufferedIOBase]:
    """The uncompressed bytes of a file, or of standard input for "-"."""
    source = source_name(location)
    if location == "-" and sys.stdin is None:
        raise InputError("Standard input is closed. Pipe the data in, or name a file.")
    with (
        file_errors(source, "read"),
        nullcontext(sys.stdin.buffer) if location == "-" else examined(location, "read").open("rb") as file,
    ):
        stream = io.BufferedReader(file)  # type: ignore[type-var]
        try:
            yield gzip.GzipFile(fileobj=stream) if stream.peek().startswith(_GZIP) else stream
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise InputError(f"{source} is not a whole gzip file ({error}). Copy it again.") from None
        finally:
            stream.detach()  # so that standard input stays open


def read_bytes(location: str) -> bytes:
    """A whole file, uncompressed."""
    blocks: list[bytes] = []
    with opened(location) as stream:
        while block := stream.read(_BYTES_AT_ONCE):
            blocks.append(block)
            if sum(map(len, blocks)) > MOST_BYTES:
                raise InputError(
                    f"{source_name(location)} is over the limit of {MOST_BYTES >> 30} GB. "
                    "Keep only the columns needed."
                )
    return b"".join(blocks)
