# strace, with which a test sees the worker's system calls and makes them fail.

obtain() {
    if command -v strace; then return; fi
    [[ -n $(apt_family) ]] || unavailable "put strace on PATH; it exists only for Linux"
    install_once strace unpack
    echo "$TOOLS/strace/usr/bin/strace"
}

unpack() {
    apt_unpack_with_libraries "$1" strace
    apt_link_libraries "$1" "$1/usr/bin/strace"
}
