apiVersion: apps/v1
kind: Deployment
metadata:
  name: nats-sink
spec:
  # No `replicas`: each apply would undo the scaler's choice.
  selector:
    matchLabels: {app.kubernetes.io/name: nats-sink}
  template:
    metadata:
      labels: {app.kubernetes.io/name: nats-sink}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9464"}
    spec:
      # Longer than nats.drain_timeout_seconds.
      terminationGracePeriodSeconds: 45
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: nats-sink
          image: nats-sink
          # Each file of the map is a pipeline. A mount with subPath would never be updated.
          args: [run, /etc/nats-sink, --watch, --listen, ":9464", --log-format, json]
          envFrom:
            - secretRef: {name: nats-sink}
          ports:
            - {name: metrics, containerPort: 9464}
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 2
            failureThreshold: 30
          # Not /readyz: a restart mends no outage of the server or the sink.
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
          # Halts a rollout whose new pods cannot deliver.
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests: {cpu: 250m, memory: 128Mi}
            limits: {memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/nats-sink, readOnly: true}
      volumes:
        - name: config
          configMap: {name: nats-sink}
