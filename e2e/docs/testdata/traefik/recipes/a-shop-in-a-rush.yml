http:
  middlewares:
    shop:
      plugin:
        peakquota:
          zone: shop
          key: cookie:session
          capacity: auto
          priorities: [high POST /checkout, high POST /webhooks/*, low /feeds/*]
          limits:
            browsing: {window: 600/1m, key: ip, except: /webhooks/*}
            webhooks: {window: 6000/1m, key: ip, paths: /webhooks/*}
            logins: {window: 5/10m, key: ip, paths: /login, methods: POST, count: [401, 403], ban: 1h}
