http:
  middlewares:
    limited:
      chain:
        middlewares: [site, api]
    site:
      plugin:
        peakquota:
          zone: site
          limits:
            hour:
              window: 5000/1h
    api:
      plugin:
        peakquota:
          zone: api
          limits:
            minute:
              window: 30/1m
