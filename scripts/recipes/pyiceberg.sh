# The folder to put on PYTHONPATH for pyiceberg, with a pyarrow and a DuckDB that read its tables.
# DuckDB's extensions come as wheels, and it checks their signatures as it loads them.

VERSION=0.12.0
DUCKDB_VERSION=1.5.5

obtain() {
    local venv
    venv=$("$ROOT/scripts/obtain" venv)
    install_once "pyiceberg-$VERSION" "$venv/bin/python" -m pip install --quiet \
        "pyiceberg[pyarrow,sql-sqlite,pyiceberg-core,rest-sigv4]==$VERSION" \
        {duckdb,duckdb-extension-{avro,httpfs,iceberg}}"==$DUCKDB_VERSION" --target
    echo "$TOOLS/pyiceberg-$VERSION"
}
