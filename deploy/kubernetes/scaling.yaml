# KEDA reads the consumer's lag from the server's monitoring port.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: nats-sink
spec:
  scaleTargetRef: {name: nats-sink}
  # The first worker creates the consumer, and only a running one reports on the sink.
  minReplicaCount: 1
  # Workers share consumer_management.max_ack_pending, so raise both together.
  maxReplicaCount: 8
  # One for each pipeline. The one that asks for the most workers decides.
  triggers:
    - type: nats-jetstream
      metadata:
        natsServerMonitoringEndpoint: nats-headless.nats.svc:8222
        account: $G
        stream: ORDERS
        consumer: orders-sink
        # One worker for each so many messages that wait.
        lagThreshold: "10000"
