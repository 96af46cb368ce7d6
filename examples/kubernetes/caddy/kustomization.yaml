apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: peakquota
resources:
  - deployment.yaml
components:
  - ../rollout

# Build this image from xcaddy/Dockerfile, and push it to your registry.
images:
  - name: caddy-peakquota
    newName: registry.example.com/caddy-peakquota
    newTag: "1"

# The ConfigMap's name has a hash of the file, so a new policy replaces the pods.
configMapGenerator:
  - name: caddy
    files:
      - Caddyfile
