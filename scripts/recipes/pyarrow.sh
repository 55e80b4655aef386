# The folder to put on PYTHONPATH for pyarrow.

VERSION=27.0.0

obtain() {
    local venv
    venv=$("$ROOT/scripts/obtain" venv)
    install_once "pyarrow-$VERSION" \
        "$venv/bin/python" -m pip install --quiet --no-compile "pyarrow==$VERSION" --target
    echo "$TOOLS/pyarrow-$VERSION"
}
