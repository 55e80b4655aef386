# Builds the executables and examples, and sets BIN_DIR. It is the profile and the feature set of
# `cargo test --workspace`, so the demo and all tests share one build.
build() {
    cargo build --workspace --locked --bins --examples
    BIN_DIR=$(cargo metadata --no-deps --format-version 1 |
        sed -E 's/.*"target_directory":"([^"]*)".*/\1/')/debug
}
