# ingestr, the benchmark's rival for `ingest` and Iceberg. Its later wheels only download a binary.

VERSION=1.1.22

obtain() {
    local venv
    venv=$("$ROOT/scripts/obtain" venv)
    install_once "ingestr-$VERSION" \
        "$venv/bin/python" -m pip install --quiet --no-deps "ingestr==$VERSION" --target
    echo "$TOOLS/ingestr-$VERSION/bin/ingestr"
}
