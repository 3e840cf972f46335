"""Hugging Face's Parquet files hold their pictures inside. They are unpacked into an ordinary folder."""

import json
from pathlib import Path

from ..common.errors import InputError
from .listing import Listing
from .splits import HELD_OUT, side_of


def unpack(files: Listing, tables: list[str], out: Path) -> None:
    """Write each picture column's files, and a metadata.jsonl with the other columns."""
    try:
        import pyarrow
        import pyarrow.parquet
    except ImportError:
        raise InputError("Parquet files need an extra: pip install 'minicontrolar[datasets]'") from None
    with (out / "metadata.jsonl").open("w", encoding="utf-8") as lines:
        for number, table in enumerate(tables):
            held_out = any(side_of(word) == HELD_OUT for word in table.replace("/", "-").split("-"))
            try:
                source = pyarrow.parquet.ParquetFile(files.root / table)
                about = json.loads((source.schema_arrow.metadata or {}).get(b"huggingface", "{}"))
                features = about.get("info", {}).get("features", {})
                rows = (row for batch in source.iter_batches(64) for row in batch.to_pylist())
                for i, row in enumerate(rows):
                    for c, (column, value) in enumerate(row.items()):
                        if isinstance(value, dict) and value.get("bytes"):
                            row[column] = f"{number}-{i}-{c}.png"  # a picture is opened by its content
                            (out / row[column]).write_bytes(value["bytes"])
                        elif isinstance(value, int) and (names := features.get(column, {}).get("names")):
                            row[column] = names[value] if value >= 0 else ""
                    print(
                        json.dumps({"split": "test" if held_out else "train"} | row, default=str), file=lines
                    )
            except pyarrow.ArrowException as error:
                raise InputError(f"{table} is cut off or damaged ({error}). Download it again.") from None
