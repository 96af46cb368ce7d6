http:
  middlewares:
    api:
      plugin:
        peakquota:
          zone: api
          headers: ietf
          refusal:
            status: 503
            body: '{"error": "slow down"}'
            contentType: application/vnd.example+json
          limits:
            minute:
              window: 30/1m
