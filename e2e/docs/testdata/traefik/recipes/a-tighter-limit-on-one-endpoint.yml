http:
  middlewares:
    api:
      plugin:
        peakquota:
          zone: api
          limits:
            minute:
              window: 100/1m
            login:
              window: 5/15m
              paths: /login
              methods: POST
