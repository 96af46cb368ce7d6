http:
  middlewares:
    api:
      plugin:
        peakquota:
          zone: api
          delay: 2s
          limits:
            pace:
              bucket: 10/1s
              burst: 5
