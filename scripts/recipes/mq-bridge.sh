# The folder to put on PYTHONPATH for mq-bridge, the benchmark's rival for files and upserts.

VERSION=1.2.0

obtain() {
    local venv
    venv=$("$ROOT/scripts/obtain" venv)
    install_once "mq-bridge-$VERSION" \
        "$venv/bin/python" -m pip install --quiet "mq-bridge==$VERSION" --target
    echo "$TOOLS/mq-bridge-$VERSION"
}
