http:
  middlewares:
    api:
      plugin:
        peakquota:
          zone: api
          costs:
            - 5 POST /search
            - 30 /export/*
          limits:
            minute:
              window: 100/1m
