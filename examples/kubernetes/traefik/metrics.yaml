# The plugin's metrics and its answer to the startup probe, on the entry point that values.yaml adds for them.
apiVersion: traefik.io/v1alpha1
kind: Middleware
metadata:
  name: metrics
spec:
  plugin:
    peakquota:
      serve: metrics
---
apiVersion: traefik.io/v1alpha1
kind: IngressRoute
metadata:
  name: metrics
spec:
  entryPoints: [peakquota]
  routes:
    - kind: Rule
      match: Path(`/metrics`) || Path(`/ready`)
      # An Ingress that names no entry point is served here too, and must not get the probe.
      priority: 1000000
      middlewares:
        - name: metrics
      services:
        - kind: TraefikService
          name: noop@internal
