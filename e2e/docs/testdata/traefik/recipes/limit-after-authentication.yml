http:
  middlewares:
    limited:
      chain:
        middlewares: [gate, auth, api]
    gate:
      plugin:
        peakquota:
          zone: gate
          limits:
            address:
              window: 600/1m
    auth:
      forwardAuth:
        address: http://auth:9000/verify
        authResponseHeaders: [X-User]
    api:
      plugin:
        peakquota:
          zone: api
          key: header:X-User
          showKeys: true
          limits:
            minute:
              window: 30/1m
