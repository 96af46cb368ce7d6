http:
  middlewares:
    api:
      plugin:
        peakquota:
          zone: api
          key: header:X-Api-Key
          limits:
            minute:
              window: 30/1m
            address:
              window: 600/1m
              key: ip
