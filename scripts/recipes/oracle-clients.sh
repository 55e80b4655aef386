# The folder to put on PYTHONPATH for Oracle's Python clients of NoSQL Database and Coherence.

NOSQL=5.5.0
COHERENCE=2.0.4

obtain() {
    local venv name=oracle-clients-$NOSQL-$COHERENCE
    venv=$("$ROOT/scripts/obtain" venv)
    install_once "$name" "$venv/bin/python" -m pip install --quiet --no-compile \
        "borneo==$NOSQL" "coherence-client==$COHERENCE" --target
    echo "$TOOLS/$name"
}
