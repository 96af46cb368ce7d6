# How the Deployments of ../base and ../caddy are spread, replaced and stopped.
# ../traefik/values.yaml asks the same of Traefik's Helm chart.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - path: deployment.yaml
    target:
      kind: Deployment
