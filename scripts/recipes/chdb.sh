# The folder to put on PYTHONPATH for chdb, which is a current ClickHouse engine as a library.
# tests/clickhouse/front.py serves it over HTTP.

VERSION=26.11.1

# The others read ClickHouse's compressed blocks.
PACKAGES=("chdb-core==$VERSION" clickhouse-cityhash==1.0.2.6 lz4==4.4.5 zstandard==0.25.0)

obtain() {
    local venv
    venv=$("$ROOT/scripts/obtain" venv)
    # chdb depends on pandas and pyarrow only for result formats that no test asks for.
    install_once "chdb-core-$VERSION" \
        "$venv/bin/python" -m pip install --quiet --no-deps "${PACKAGES[@]}" --target
    echo "$TOOLS/chdb-core-$VERSION"
}
