# An old pod stops only after its replacement has been ready for a while.
- op: add
  path: /spec/strategy
  value:
    rollingUpdate:
      maxUnavailable: 0
      maxSurge: 25%
- op: add
  path: /spec/minReadySeconds
  value: 10

# The spread is a preference, so the pods also fit on one node. Each revision is spread by itself.
- op: add
  path: /spec/template/spec/topologySpreadConstraints
  value:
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

# A pod keeps serving until the load balancers have stopped sending requests.
# It has the rest of the grace period to finish those in flight.
- op: add
  path: /spec/template/spec/containers/0/lifecycle
  value:
    preStop:
      sleep:
        seconds: 15
- op: add
  path: /spec/template/spec/terminationGracePeriodSeconds
  value: 60
