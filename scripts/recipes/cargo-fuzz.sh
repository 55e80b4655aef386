# cargo-fuzz only starts other programs, so it is built without optimisation, which is quicker.

VERSION=0.13.2

obtain() {
    install_once "cargo-fuzz-$VERSION" \
        cargo install cargo-fuzz --version "$VERSION" --locked --debug --quiet \
        --config profile.dev.debug=false --root
    echo "$TOOLS/cargo-fuzz-$VERSION/bin/cargo-fuzz"
}
