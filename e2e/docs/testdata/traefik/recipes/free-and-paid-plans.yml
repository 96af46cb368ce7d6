http:
  middlewares:
    limited:
      chain:
        middlewares: [auth, api]
    auth:
      forwardAuth:
        address: http://auth:9000/verify
        authResponseHeaders: [X-User, X-Plan]
    api:
      plugin:
        peakquota:
          zone: api
          key: header:X-User
          plans: [free, pro]
          plan: header:X-Plan
          timezone: Europe/Amsterdam
          limits:
            free:
              window: 10/1m
              plans: free
            free-peak:
              quota: 100
              during: mon-fri 12:00-14:00
              plans: free
            pro:
              window: 300/1m
              plans: pro
            pro-month:
              quota: 1_000_000/month
              plans: pro
