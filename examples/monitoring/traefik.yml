# Dynamic configuration. It needs an entry point that the internet cannot reach:
#   --entryPoints.peakquota-metrics.address=127.0.0.1:9180
http:
  routers:
    peakquota-metrics:
      entryPoints:
        - peakquota-metrics
      rule: Path(`/metrics`) || Path(`/ready`)
      middlewares:
        - peakquota-metrics
      service: noop@internal
  middlewares:
    peakquota-metrics:
      plugin:
        peakquota:
          serve: metrics
