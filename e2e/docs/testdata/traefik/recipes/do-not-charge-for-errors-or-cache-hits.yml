http:
  middlewares:
    api:
      plugin:
        peakquota:
          zone: api
          limits:
            hour:
              window: 100/1h
              refund: [5xx, header:X-Cache=HIT]
            minute:
              window: 300/1m
