# PostgreSQL's server. initdb lies beside it.

obtain() {
    local found
    for found in /usr/lib/postgresql/*/bin/postgres "$(command -v postgres || true)"; do
        if [[ -x $found && -x $(dirname "$found")/initdb ]]; then
            echo "$found"
            return
        fi
    done
    [[ -n $(apt_family) ]] || unavailable "put postgres on PATH (macOS: brew install postgresql)"
    install_once postgres unpack
    echo "$TOOLS"/postgres/usr/lib/postgresql/*/bin/postgres
}

unpack() {
    local program
    apt_unpack_with_libraries "$1" postgresql
    # LLVM would not find its libraries here, and a costly query would fail. Without it there is no JIT.
    rm -f "$1"/usr/lib/postgresql/*/lib/llvmjit.so
    for program in "$1"/usr/lib/postgresql/*/bin/{postgres,initdb}; do
        apt_link_libraries "$1" "$program"
    done
}
