# Runs cargo on the Oracle NoSQL connector, which is a workspace of its own.

CONNECTOR_ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd -P)
CONNECTOR_TARGET=$CONNECTOR_ROOT/target/connectors

# connector_cargo SUBCOMMAND [ARGUMENT...]
connector_cargo() (
    subcommand=$1
    shift
    # On macOS the build finds Homebrew's OpenSSL by itself.
    if [[ $(uname) == Linux && -z ${OPENSSL_DIR:-} ]] && ! pkg-config --exists openssl 2>/dev/null; then
        OPENSSL_DIR=$("$CONNECTOR_ROOT/scripts/obtain" openssl-headers) || exit
        export OPENSSL_DIR
    fi
    cd "$CONNECTOR_ROOT/connectors/oracle-nosql"
    CARGO_INCREMENTAL=0 cargo "$subcommand" --locked --target-dir "$CONNECTOR_TARGET" "$@"
)
