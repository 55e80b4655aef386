"""Runs in the environment of tests/requirements-services.txt, which has the services' own code."""

import json
import sys
from pathlib import Path


def otlp(as_json: str, as_protobuf: str) -> None:
    """Both files must hold the same request, with no field that the definitions lack."""
    from google.protobuf import json_format
    from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import (
        ExportMetricsServiceRequest as Export,
    )

    decoded = Export.FromString(Path(as_protobuf).read_bytes())
    size = decoded.ByteSize()
    decoded.DiscardUnknownFields()
    assert decoded.ByteSize() == size, "unknown fields"
    assert decoded == json_format.Parse(Path(as_json).read_text(), Export()), "the encodings differ"
    print(json_format.MessageToJson(decoded))


def oci(snapshot: str, policy_file: str, url: str) -> None:
    """Export as nats-sinks does, through OCI's SDK, but to this URL."""
    from nats_sinks.observability import ObservabilityPolicy, export_oci_monitoring_metrics
    from oci import config, monitoring

    policy = ObservabilityPolicy.model_validate_json(Path(policy_file).read_text())
    settings = config.from_file(policy.oci_monitoring.config_file, policy.oci_monitoring.profile)
    client = monitoring.MonitoringClient(settings, service_endpoint=url)
    result = export_oci_monitoring_metrics(
        json.loads(Path(snapshot).read_text()), policy, client=client
    )
    assert result.delivered, result


if __name__ == "__main__":
    {"otlp": otlp, "oci": oci}[sys.argv[1]](*sys.argv[2:])
