# Values for Traefik's Helm chart. The stock image loads the plugin from the
# ConfigMap that plugin.sh makes.
experimental:
  localPlugins:
    peakquota:
      moduleName: github.com/peakquota/peakquota
      type: localPath
      volumeName: peakquota-plugin
      mountPath: /plugins-local/src/github.com/peakquota/peakquota
  # A pod whose plugin fails to load stops, with the cause at the end of its log.
  abortOnPluginFailure: true

# A new pod becomes ready only when Traefik has read metrics.yaml, and no peakquota middleware
# is invalid. Kubernetes then stops asking, so no later mistake takes a running pod out.
startupProbe:
  httpGet:
    path: /ready
    port: peakquota
  periodSeconds: 2
  timeoutSeconds: 5
  # The pod waits a day for the fix, since restarts would only delay it.
  failureThreshold: 43200

# These ask Traefik's own /ping. By default, one slow answer in a rush takes the pod out.
readinessProbe:
  failureThreshold: 3
  timeoutSeconds: 5
livenessProbe:
  failureThreshold: 6
  timeoutSeconds: 5

# The CPU serves 600 requests a second, and the limit has room for the 385 MB of counts
# that maxClients allows: see docs/performance.md.
resources:
  requests:
    cpu: 250m
    memory: 256Mi
  limits:
    memory: 768Mi

podDisruptionBudget:
  enabled: true
  maxUnavailable: 1

# The pods are spread, replaced and stopped as ../rollout/deployment.yaml explains.
topologySpreadConstraints:
  - topologyKey: topology.kubernetes.io/zone
    maxSkew: 1
    whenUnsatisfiable: ScheduleAnyway
    labelSelector: {}
    matchLabelKeys: [app.kubernetes.io/name, pod-template-hash]
  - topologyKey: kubernetes.io/hostname
    maxSkew: 1
    whenUnsatisfiable: ScheduleAnyway
    labelSelector: {}
    matchLabelKeys: [app.kubernetes.io/name, pod-template-hash]
updateStrategy:
  rollingUpdate:
    maxUnavailable: 0
    maxSurge: 25%

deployment:
  replicas: 3
  minReadySeconds: 10
  lifecycle:
    preStop:
      sleep:
        seconds: 15
  terminationGracePeriodSeconds: 60

  # Helm replaces lists. If your own values have these two, they need the entries of both.
  initContainers:
    - name: peakquota
      image: busybox:1.37
      command: [tar, -xzf, /archive/plugin.tar.gz, -C, /plugin]
      volumeMounts:
        - name: peakquota-archive
          mountPath: /archive
        - name: peakquota-plugin
          mountPath: /plugin
      resources:
        requests:
          cpu: 10m
          memory: 32Mi
        limits:
          memory: 32Mi
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities:
          drop: [ALL]
  additionalVolumes:
    - name: peakquota-archive
      configMap:
        name: peakquota-plugin
    - name: peakquota-plugin
      emptyDir: {}

ports:
  # This port is for Prometheus and the kubelet. No Service exposes it.
  peakquota:
    port: 9180
    expose:
      default: false
  web:
    # When a pod stops, its requests in flight have this long to finish.
    transport: &transport
      lifeCycle:
        graceTimeOut: 40s
    # Behind a load balancer that adds X-Forwarded-For, name its addresses:
    # forwardedHeaders:
    #   trustedIPs: [10.0.0.0/24]
  websecure:
    transport: *transport

service:
  spec:
    # Without this, every client would have the address of a node.
    externalTrafficPolicy: Local
