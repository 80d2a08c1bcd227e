"""Like-shaped files as one table. Columns are matched by name, and CSV files and sheets are typed together."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from planloom import cancellation
from planloom.data.files.formats import UNTIDIED, Findings, TableLocation, delimited, parquet, readers
from planloom.data.files.formats.delimited import HeldTable, TextTable
from planloom.data.files.formats.numbers import NumberStyle
from planloom.data.files.formats.sheet_columns import typed_table
from planloom.data.names import listing, unique
from planloom.data.records import Doubt
from planloom.values import tables

_MOST_OWN_NOTES = 10


def write(members: Mapping[str, TableLocation], target: Path) -> Findings:
    """Each member's key is in the last column, `filename`."""
    options = next(iter(members.values())).options
    kinds = set(map(readers.format_of, members.values()))
    if not kinds <= ({"delimited", "workbook"} if options.tidies else {"delimited"}):
        return _write_typed_apart(members, target)
    texts = {filename: readers.untyped(part) for filename, part in members.items()}
    if not _agree_on_decimals([text.style for text in texts.values()]):
        return _write_typed_apart(members, target)
    own_names = {filename: text.names for filename, text in texts.items()}
    names, label = _names(own_names)
    if kinds == {"workbook"}:
        style = NumberStyle.shared(text.style for text in texts.values())
        table, typed = typed_table(_columns(texts, names), options, style)
        labels = [filename for filename, text in texts.items() for _ in range(_height(text))]
        typed = readers.write_for_sql(table.append_column(label, pa.array(labels, pa.string())), typed, target)
    else:
        typed = delimited.write(list(texts.values()), names, options, target, {label: list(texts)})
    found = {filename: text.findings for filename, text in texts.items()}
    for filename, part in members.items() if options.compare_tidy else ():
        alone = readers.write(part, target.with_name("member"))
        found[filename].doubts += [doubt for doubt in alone.doubts if doubt.kind == UNTIDIED]
    return readers.with_types(_findings(found, own_names), typed)


def _agree_on_decimals(styles: Sequence[NumberStyle]) -> bool:
    """Files from two countries are each read by their own marks."""
    if len({style.delimiter for style in styles}) > 1:
        return len({style.mark for style in styles}) == 1
    return len({style.marks for style in styles if len(style.marks) == 1}) < 2


def _names(own_names: Mapping[str, Sequence[str]]) -> tuple[list[str], str]:
    """Every member's columns, and the name of the one that says which member a row is from."""
    spellings: dict[str, str] = {}
    for names in own_names.values():
        for name in names:
            spellings.setdefault(name.lower(), name)
    return list(spellings.values()), unique([*spellings.values(), "filename"])[0][-1]


def _height(text: TextTable) -> int:
    return len(next(iter(text.columns.values()))) if isinstance(text, HeldTable) else 0


def _columns(texts: Mapping[str, TextTable], names: Sequence[str]) -> dict[str, list[object]]:
    columns: dict[str, list[object]] = {name: [] for name in names}
    for text in texts.values():
        own = {name.lower(): cells for name, cells in text.columns.items()} if isinstance(text, HeldTable) else {}
        for name, cells in columns.items():
            cells += own.get(name.lower()) or [None] * _height(text)
    return columns


def _write_typed_apart(members: Mapping[str, TableLocation], target: Path) -> Findings:
    """For files that bring their own types. A column that has no one type in all of them is text."""
    paths, found, schemas = {}, {}, {}
    for position, (filename, part) in enumerate(members.items()):
        cancellation.check()
        is_parquet = readers.format_of(part) is None
        paths[filename] = part.path if is_parquet else target.with_name(f"member{position}")
        found[filename] = Findings() if is_parquet else readers.write(part, paths[filename])
        schemas[filename] = pq.read_schema(paths[filename])
    own_names = {filename: unique(schema.names)[0] for filename, schema in schemas.items()}
    (names, label), findings = _names(own_names), _findings(found, own_names)
    types: dict[str, list[pa.DataType]] = {name.lower(): [] for name in names}
    for filename, schema in schemas.items():
        with pq.ParquetFile(paths[filename]) as file:
            for name, field in zip(own_names[filename], schema, strict=True):
                # A CSV file's empty column is text only for want of any cell.
                if field.type != pa.string() or _has_values(file, field.name):
                    types[name.lower()].append(field.type)
    shared = {name: _shared_type(types[name.lower()]) for name in names}
    for name in (name for name, kind in shared.items() if kind is None):
        said = f'Column "{name}" has different types in different files, so it is text.'
        findings.doubts.append(Doubt("Columns of mixed kinds are text", said, name))
    schema = pa.schema([*((name, kind or pa.string()) for name, kind in shared.items()), (label, pa.string())])
    with pq.ParquetWriter(target, schema) as writer:
        for filename, path in paths.items():
            with pq.ParquetFile(path) as file:
                for batch in parquet.batches(file):
                    own = dict(zip(map(str.lower, own_names[filename]), batch.columns, strict=True))
                    columns = [_cast(own.get(name.lower()), kind, len(batch)) for name, kind in shared.items()]
                    writer.write_table(pa.table([*columns, pa.repeat(filename, len(batch))], schema=schema))
    return findings


def _has_values(file: pq.ParquetFile, name: str) -> bool:
    return any(batch[0].null_count < len(batch) for batch in file.iter_batches(columns=[name]))


def _shared_type(kinds: Sequence[pa.DataType]) -> pa.DataType | None:
    if set(kinds) == {pa.date32(), pa.timestamp("us")}:
        return pa.timestamp("us")
    try:
        schemas = [pa.schema([("it", kind)]) for kind in kinds or [pa.string()]]
        return pa.unify_schemas(schemas, promote_options="permissive").types[0]
    except (pa.ArrowInvalid, pa.ArrowTypeError):
        return None


def _cast(cells: pa.Array | None, kind: pa.DataType | None, size: int) -> pa.Array:
    if cells is None or cells.null_count == size:
        return pa.nulls(size, kind or pa.string())
    if kind is None:
        return pa.array([None if cell is None else tables.as_text(cell) for cell in cells.to_pylist()], pa.string())
    return cells.cast(kind)


def _findings(found: Mapping[str, Findings], own_names: Mapping[str, Sequence[str]]) -> Findings:
    """What the members share is said once, and the rest with the member's name."""
    each = list(found.values())
    shared = [note for note in each[0].notes if all(note in other.notes for other in each)]
    own = [f"{filename}: {note}" for filename, its in found.items() for note in its.notes if note not in shared]
    if len(own) > _MOST_OWN_NOTES:
        own[_MOST_OWN_NOTES:] = [f"The files have {len(own) - _MOST_OWN_NOTES:,} more notes of their own."]
    findings, holders = Findings(shared + own), dict[Doubt, list[str]]()
    for filename, its in found.items():
        findings.text_because |= its.text_because
        for doubt in its.doubts:
            holders.setdefault(doubt, []).append(filename)
    findings.doubts = [replace(doubt, text=f"In {listing(where)}: {doubt.text}") for doubt, where in holders.items()]
    names, label = _names(own_names)
    lowered = {filename: set(map(str.lower, its)) for filename, its in own_names.items()}
    for name in names:
        if lacking := [filename for filename, its in lowered.items() if name.lower() not in its]:
            said = f'Column "{name}" is not in {listing(lacking)}, whose rows have NULL there.'
            findings.doubts.append(Doubt("Some files lack a column", said, name))
        units = sorted({its.units[name] for its in each if name in its.units})
        if len(units) == 1:
            findings.units[name] = units[0]
        elif units:
            said = f'Column "{name}" is in different units in different files: {listing(units)}.'
            findings.doubts.append(Doubt("Columns mix currencies or units", said, name))
    if label != "filename":
        findings.notes.append(f'The files have a column "filename" of their own, so "{label}" names each row\'s file.')
    return findings
