# The connector of the oracle_nosql sink, built from connectors/oracle-nosql into target/connectors.

source "$ROOT/scripts/lib/connector.sh"

obtain() {
    connector_cargo build --quiet >&2
    echo "$CONNECTOR_TARGET/debug/nats-sink-connector-oracle-nosql"
}
