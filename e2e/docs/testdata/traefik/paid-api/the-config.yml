http:
  middlewares:
    api:
      plugin:
        peakquota:
          zone: api
          redis: redis://redis:6379
          jwt:
            jwks: https://login.example.org/jwks.json
            issuer: https://login.example.org/
            audience: api
          key: jwt:org
          plans: [free, pro, enterprise]
          plan: jwt:plan
          timezone: UTC

          statusPath: /v1/limits
          cors: https://app.example.org
          skip: /healthz

          limits:
            minute:
              window: 10/1m
              sizes: {pro: 300, enterprise: 6000}
            month:
              quota: 1000/month
              sizes: {pro: 100000, enterprise: 1000000}
              sizeFrom: jwt:contract.requests
              renews: jwt:contract.billing_day
              refund: 5xx
              status: 402
            exports:
              concurrent: 1
              sizes: {pro: 2, enterprise: 10}
              paths: /v1/export/*
            backend:
              bucket: 2000/1s
              key: global
              hidden: true
              status: 503
