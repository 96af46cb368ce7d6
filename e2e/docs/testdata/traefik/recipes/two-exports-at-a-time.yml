http:
  middlewares:
    api:
      plugin:
        peakquota:
          zone: api
          key: header:X-Api-Key
          limits:
            exports:
              concurrent: 2
              paths: /export/*
            address:
              window: 600/1m
              key: ip
