apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - deployment.yaml
  # Needs KEDA. Without this line there is one worker.
  - scaling.yaml
# The map's name carries a hash of the file, so a changed config replaces the pods.
configMapGenerator:
  - name: nats-sink
    files: [config.json]
images:
  - name: nats-sink
    newName: registry.example.com/nats-sink
    newTag: your-tag
