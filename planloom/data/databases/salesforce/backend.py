"""An org as a database that speaks SOQL and is only ever read."""

from collections.abc import Hashable, Sequence
from datetime import date

from planloom.data.backend import Condition, Scan, ScanRequest
from planloom.data.databases.base import DatabaseBackend
from planloom.data.databases.salesforce.client import Record, Rejected, SalesforceClient
from planloom.data.databases.salesforce.schema import ObjectField, OrgSchema, SObject
from planloom.data.databases.salesforce.selection import SelectedColumn, Selection
from planloom.data.databases.salesforce.soql import Tree, literal, parse, render, without_deleted
from planloom.data.names import unique
from planloom.data.records import ColumnInfo, QueryContext, QueryResult, Relationship, Source, TableInfo
from planloom.data.sql.statement import Batch, Statement
from planloom.errors import ToolError, UsageError

_MAX_CHOICES, _SAMPLES = 50, 3
_MAX_PUSHED_VALUES = 200
_TEXTS = ("string", "picklist", "email", "id", "reference")
# Nearly every object has these, so as links they would make User the shortest way between any two.
_AUDIT = ("CreatedById", "LastModifiedById")


class SalesforceBackend(DatabaseBackend):
    kind = "salesforce"
    dialect = "soql"

    def __init__(self, name: str, source: Source) -> None:
        super().__init__(name, source)
        if source.writable:
            raise UsageError(f'Source "{name}" is Salesforce, which can\'t be writable. Leave out `writable`.')
        self._client = SalesforceClient(name, str(source.url))
        self._current: OrgSchema | None = None

    def version(self) -> Hashable:
        """The catalog holds nothing of the records, and no scan is kept, so only the describes can go stale.

        They are fetched here, so that a failure is the source's problem and is not kept as that of each table.
        """
        schema = self._schema()
        schema.load(self.tables())
        return schema

    def tables(self) -> Sequence[str]:
        schema = self._schema()
        return schema.main if self.source.tables is None else list(schema.names.values())

    def columns(self, table: str) -> Sequence[str]:
        return [field.name for field in self._schema().object(table).columns]

    def scan(self, table: str, request: ScanRequest, context: QueryContext) -> Scan:
        from planloom.data.databases.salesforce.rows import RecordReader

        sobject = self._schema().object(table)
        fields = [sobject.fields[name.lower()] for name in request.columns] or sobject.columns[:1]
        names = [field.name for field in fields]
        soql = f"SELECT {', '.join(names)} FROM {sobject.name}"
        tests = [test for each in request.conditions if (test := _test(sobject.fields[each.column.lower()], each))]
        where = f" WHERE {' AND '.join(tests)}" if tests else ""
        limit = "" if request.limit is None else f" LIMIT {request.limit}"

        def first_page(text: str) -> Record:
            return self._first_page(text, [(parse(text), sobject)])

        try:
            page = first_page(soql + where + limit)
        except Rejected:
            if not tests:
                raise
            # To SQL, a text that is no record's id just matches nothing. To SOQL it is an error.
            page = first_page(soql)
        return Scan(
            RecordReader(self._client, context).table(
                page, [SelectedColumn(field.name, field) for field in fields], names
            )
        )

    def describe(self, table: str) -> TableInfo:
        sobject = self._schema().object(table)
        columns = tuple(map(_column_info, sobject.columns))
        return TableInfo(table, self.sql_name(table), columns, ("Id",) if "id" in sobject.fields else ())

    def relationships(self) -> Sequence[Relationship]:
        schema, tables = self._schema(), self.tables()
        listed = set(tables)
        links: list[Relationship] = []
        for table in tables:
            try:
                fields = schema.object(table).columns
            except ToolError:
                continue  # The catalog gives this problem with the table.
            links += [
                Relationship(self.sql_name(table), (field.name,), self.sql_name(target), ("Id",), "declared")
                for field in fields
                for target in field.targets
                if target in listed and field.name not in _AUDIT
            ]
        return links

    def query(self, statement: Statement, context: QueryContext) -> QueryResult:
        from planloom.data.databases.salesforce.rows import RecordReader
        from planloom.values.tables import from_columns

        schema = self._schema()
        soql = render(statement, context.timezone)
        selection = Selection(parse(soql), schema, restricted=self.source.tables is not None)
        read = tuple(map(self.label, dict.fromkeys(selection.objects)))
        page = self._first_page(soql, selection.selects)
        if selection.only_counts:
            return QueryResult(from_columns({"count": [page["totalSize"]]}), (), read)
        names, warnings = unique([column.name for column in selection.columns])
        return QueryResult(
            RecordReader(self._client, context).table(page, selection.columns, names), tuple(warnings), read
        )

    def write(self, batch: Batch, context: QueryContext) -> int:
        raise ToolError(f'Source "{self.name}" is Salesforce, which is only ever read.')

    def check(self, statement: Statement) -> None:
        tree = parse(statement.sql)
        Selection(tree, self._schema(), restricted=self.source.tables is not None)

    def close(self) -> None:
        self._current = None
        self._client.close()

    def _first_page(self, soql: str, selects: Sequence[tuple[Tree, SObject]]) -> Record:
        """Archived activities come only with the deleted records of every object, so those are filtered out."""
        if not any(sobject.is_archived for _, sobject in selects):
            return self._client.query(soql)
        deletable = [tree for tree, sobject in selects if sobject.is_archived or "isdeleted" in sobject.fields]
        return self._client.query(without_deleted(soql, deletable), "queryAll")

    def _schema(self) -> OrgSchema:
        # With no lock, two threads may both ask at first, but neither waits where it can't be stopped.
        schema = self._current
        if schema is None or not schema.is_fresh():
            schema = self._current = OrgSchema(self.name, self._client, self.permitted)
        return schema


def _column_info(field: ObjectField) -> ColumnInfo:
    if len(field.choices) > _MAX_CHOICES:
        return ColumnInfo(field.name, field.type, samples=field.choices[:_SAMPLES], _vocabulary=field.choices)
    return ColumnInfo(field.name, field.type, values=field.choices, _vocabulary=field.choices)


def _test(field: ObjectField, condition: Condition) -> str | None:
    """The condition in SOQL, where that keeps at least the rows that DuckDB would.

    SOQL ignores case, so text is only tested for equality. It may convert currencies, so amounts are not tested.
    """
    values, kinds = condition.values, set(map(type, condition.values))
    is_text = field.type in _TEXTS and kinds == {str} and condition.operator == "="
    is_ordered = (field.type, *kinds) in (("date", date), ("int", int), ("boolean", bool))
    if not (field.filterable and (is_text or is_ordered) and len(values) <= _MAX_PUSHED_VALUES):
        return None
    if len(values) > 1:
        return f"{field.name} IN {literal(values, 'UTC')}"
    return f"{field.name} {condition.operator} {literal(values[0], 'UTC')}"
