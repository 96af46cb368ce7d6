# Apply this in place of ../base, to scale the API on its demand. It needs KEDA, and ../monitoring.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: peakquota
resources:
  - ../base
  - scaledobject.yaml

# Otherwise each apply would set the number of pods back.
patches:
  - target:
      kind: Deployment
      name: app
    patch: |
      - op: remove
        path: /spec/replicas
