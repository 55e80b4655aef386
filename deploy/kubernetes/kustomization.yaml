apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - deployment.yaml
  # Needs KEDA. Without this line there is one worker.
  - scaling.yaml
# The map keeps its name, so a changed config reaches the running pods, which reload it.
configMapGenerator:
  - name: nats-sink
    files: [orders.json]
    options: {disableNameSuffixHash: true}
images:
  - name: nats-sink
    newName: registry.example.com/nats-sink
    newTag: your-tag
