http:
  middlewares:
    api:
      plugin:
        peakquota:
          zone: api
          costs:
            - 1000 POST /v1/completions
          limits:
            tokens:
              window: 100_000/1h
              charge: header:X-Tokens
