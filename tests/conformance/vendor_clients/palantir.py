"""Makes Palantir's SDKs call a loopback receiver. It runs in their own environment.

Arguments: HOST:PORT, client id, client secret, scope, dataset, and the records as JSON.
"""

import json
import sys

import foundry_sdk
import gotham
from foundry_sdk.v2.streams.stream import StreamClient

host, client_id, secret, scope, dataset, records = sys.argv[1:]


def login(sdk):
    plain = sdk.Config(scheme="http")
    return sdk.ConfidentialClientAuth(
        client_id, secret, hostname=host, scopes=[scope], should_refresh=False, config=plain
    )


streams = StreamClient(login(foundry_sdk), host, foundry_sdk.Config(scheme="http"))
streams.publish_records(dataset, "master", records=json.loads(records))
login(gotham).get_token()
