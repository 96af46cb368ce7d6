http:
  middlewares:
    limits:
      plugin:
        peakquota:
          zone: api
          cors:
            - https://app.example.com
            - http://localhost:3000
          key: header:X-Api-Key
          limits:
            minute:
              window: 30/1m
            address:
              window: 600/1m
              key: ip
