apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: app
spec:
  scaleTargetRef:
    name: app
  minReplicaCount: 2
  # A slow database raises the demand too, and more pods would only load it further.
  # So allow no more pods than the database can serve.
  maxReplicaCount: 30
  # The trigger that asks for the most pods wins.
  triggers:
    - type: prometheus
      metadata:
        serverAddress: http://prometheus-operated.monitoring.svc:9090
        query: sum(peakquota_demand{zone="api"})
        # The demand for each pod. These pods have 4 workers, which should be 70% busy.
        threshold: "2.8"
        # If the metric is missing, the pods stay. By default, KEDA would take it for 0.
        ignoreNullValues: "false"
    # Pods take time to start, so those for the peak start before it.
    - type: cron
      metadata:
        timezone: Europe/Amsterdam
        start: 50 11 * * *
        end: 0 14 * * *
        desiredReplicas: "16"
