# Both set BIN_DIR, and both put their `nats-sink` there.

# The executables and examples, with the features of `cargo test --workspace`, whose build it shares.
build() {
    cargo build --workspace --locked --bins --examples
    find_bin_dir
}

# Only what the demo shows, which needs none of the optional drivers.
build_smallest() {
    cargo build --package nats-sink --locked --no-default-features --bin nats-sink --example orders
    find_bin_dir
}

find_bin_dir() {
    BIN_DIR=$(cargo metadata --no-deps --format-version 1 |
        sed -E 's/.*"target_directory":"([^"]*)".*/\1/')/debug
}
