# The folder to put on PYTHONPATH for Python's duckdb in the given VERSION.

obtain() {
    local version=${1:?name a version} venv
    venv=$("$ROOT/scripts/obtain" venv)
    install_once "python-duckdb-$version" \
        "$venv/bin/python" -m pip install --quiet "duckdb==$version" --target
    echo "$TOOLS/python-duckdb-$version"
}
