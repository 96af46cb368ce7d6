# What both proxies need: a namespace, Redis, and an API to protect.
# Redis starts once the Secret "redis" has a "password", as docs/kubernetes.md shows.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: peakquota
resources:
  - namespace.yaml
  - redis.yaml
  - app.yaml
components:
  - ../rollout
