# cargo-deny, ready-made: it takes minutes to compile.

obtain() {
    command -v cargo-deny || from_conda_forge cargo-deny cargo-deny cargo-deny
}
