http:
  middlewares:
    api:
      plugin:
        peakquota:
          zone: api
          limits:
            minute:
              window: 60/1m
            tighter:
              window: 20/1m
              shadow: true
