http:
  middlewares:
    api:
      plugin:
        peakquota:
          zone: api
          limits:
            logins:
              window: 5/10m
              paths: /login
              methods: POST
              count: [401, 403]
              ban: 1h
