http:
  middlewares:
    api:
      plugin:
        peakquota:
          zone: api
          timezone: Europe/Amsterdam
          limits:
            minute:
              window: 60/1m
            backend:
              bucket: 500/1s
              key: global
              during: "12:00-14:00"
