# The folder of a Python environment with tests/requirements.txt: nats-sinks, ruff and mypy.
# `venv NAME` has tests/requirements-NAME.txt instead.

NEW_ENOUGH='import sys; sys.exit(sys.version_info < (3, 11))'

obtain() {
    local name
    REQUIREMENTS=$ROOT/tests/requirements${1:+-$1}.txt
    # Compiling the thousands of modules that no test imports would take most of the time.
    if (($#)); then export PIP_COMPILE=false; fi
    name=venv-$(cksum <"$REQUIREMENTS" | cut -d' ' -f1)
    install_once "$name" create
    echo "$TOOLS/$name"
}

create() {
    local venv=$1 python
    for python in python3 python3.{14,13,12,11}; do
        # Debian's Python lacks ensurepip unless python3-venv is installed.
        if "$python" -c "import ensurepip; $NEW_ENOUGH" 2>/dev/null; then
            "$python" -m venv "$venv"
            "$venv/bin/python" -m pip install --quiet --requirement "$REQUIREMENTS"
            return
        fi
    done
    [[ -n $(apt_family) ]] || fail "put Python 3.11 or later on PATH (macOS: brew install python)"
    install_once python unpack_python
    python=$TOOLS/python/usr/bin/python3
    "$python" -c "$NEW_ENOUGH" || fail "this system's Python is too old; put 3.11 or later on PATH"
    "$python" -m venv --without-pip "$venv"
    local wheel=("$TOOLS"/python/usr/share/python-wheels/pip-*.whl)
    "$venv/bin/python" "${wheel[0]}/pip" install --quiet "${wheel[0]}" --requirement "$REQUIREMENTS"
}

unpack_python() {
    apt_unpack_with_libraries "$1" python3 python3-pip-whl
    apt_link_libraries "$1" "$(realpath "$1/usr/bin/python3")"
}
