http:
  middlewares:
    limits:
      plugin:
        peakquota:
          zone: api
          skip:
            - /healthz
            - /static/*
          limits:
            minute:
              window: 30/1m
            lock:
              window: 5/1m
              paths: /flats/*/lock
