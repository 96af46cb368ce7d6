http:
  middlewares:
    api:
      plugin:
        peakquota:
          zone: api
          trustedProxies: 10.0.0.0/24
          exempt: 10.0.0.0/8
          limits:
            minute:
              window: 30/1m
