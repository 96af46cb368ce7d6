http:
  middlewares:
    api:
      plugin:
        peakquota:
          zone: api
          jwt:
            jwks: https://auth.example.com/.well-known/jwks.json
            issuer: https://auth.example.com/
            audience: api
          key: jwt:sub
          plans: free,pro
          plan: jwt:plan
          limits:
            minute:
              window: 30/1m
              sizes: pro=300
