# An API behind stock Traefik, which loads the plugin from this checkout.
name: peakquota-traefik

include:
  - ../common.yaml

services:
  proxy:
    image: traefik:v3.7
    command:
      - --experimental.localPlugins.peakquota.moduleName=github.com/peakquota/peakquota
      - --experimental.abortOnPluginFailure=true
      - --entryPoints.web.address=:8000
      - --entryPoints.web.asDefault=true
      # Metrics, on a port that is not published.
      - --entryPoints.peakquota-metrics.address=:9180
      - --providers.file.filename=/etc/traefik/metrics.yml
      - --providers.docker.endpoint=unix:///var/run/docker.sock
      - --providers.docker.exposedByDefault=false
    volumes:
      - ../../../.traefik.yml:/plugins-local/src/github.com/peakquota/peakquota/.traefik.yml:ro
      - ../../../go.mod:/plugins-local/src/github.com/peakquota/peakquota/go.mod:ro
      - ../../../core:/plugins-local/src/github.com/peakquota/peakquota/core:ro
      - ../../../traefikplugin:/plugins-local/src/github.com/peakquota/peakquota/traefikplugin:ro
      - ../../monitoring/traefik.yml:/etc/traefik/metrics.yml:ro
      - /var/run/docker.sock:/var/run/docker.sock:ro
    # The proxy does not become healthy while a peakquota middleware is invalid.
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:9180/ready"]
      interval: 5s
    ports:
      - 127.0.0.1:8080:8000
    networks: [default, counts]
    depends_on: [redis]

  app:
    image: traefik/whoami:v1.11
    command: --port=8080
    labels:
      - traefik.enable=true
      - traefik.http.services.app.loadBalancer.server.port=8080
      - traefik.http.routers.api.rule=PathPrefix(`/`)
      - traefik.http.routers.api.middlewares=limits
      - traefik.http.middlewares.limits.plugin.peakquota.zone=api
      - traefik.http.middlewares.limits.plugin.peakquota.redis.url=redis://redis:6379
      - traefik.http.middlewares.limits.plugin.peakquota.redis.timeout=250ms
      - traefik.http.middlewares.limits.plugin.peakquota.key=header:X-Api-Key
      - traefik.http.middlewares.limits.plugin.peakquota.timezone=Europe/Amsterdam
      # Keeps the backend up when many clients arrive at once, and shares it fairly.
      - traefik.http.middlewares.limits.plugin.peakquota.capacity=auto
      - traefik.http.middlewares.limits.plugin.peakquota.limits.minute.window=30/1m
      - traefik.http.middlewares.limits.plugin.peakquota.limits.burst.bucket=1/1s
      - traefik.http.middlewares.limits.plugin.peakquota.limits.burst.burst=20
      - traefik.http.middlewares.limits.plugin.peakquota.limits.peak.quota=150
      - traefik.http.middlewares.limits.plugin.peakquota.limits.peak.during=12:00-14:00
      - traefik.http.middlewares.limits.plugin.peakquota.limits.two-hours.window=150/2h
      - traefik.http.middlewares.limits.plugin.peakquota.limits.two-hours.outside=12:00-14:00
      # API keys are not verified here, so this limit stops a client that invents them.
      - traefik.http.middlewares.limits.plugin.peakquota.limits.address.window=600/1m
      - traefik.http.middlewares.limits.plugin.peakquota.limits.address.key=ip
