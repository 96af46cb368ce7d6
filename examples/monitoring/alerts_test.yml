# promtool test rules alerts_test.yml
# The cases that take days are in week_test.yml.
rule_files:
  - alerts.yml
evaluation_interval: 1m

tests:
  - name: refusals must be many, a large share, and lasting
    interval: 1m
    input_series:
      # From minute 10, a quarter of api's requests, summed over two replicas.
      - {series: 'peakquota_requests_total{zone="api",result="allowed",instance="a"}', values: 0+180x30}
      - {series: 'peakquota_requests_total{zone="api",result="allowed",instance="b"}', values: 0+180x30}
      - {series: 'peakquota_requests_total{zone="api",result="refused",instance="a"}', values: 0x10 60+60x19}
      - {series: 'peakquota_requests_total{zone="api",result="refused",instance="b"}', values: 0x10 60+60x19}
      - {series: 'peakquota_requests_total{zone="quiet",result="allowed"}', values: 0+5x30}
      - {series: 'peakquota_requests_total{zone="quiet",result="refused"}', values: 0+5x30}
      - {series: 'peakquota_requests_total{zone="busy",result="allowed"}', values: 0+60000x30}
      - {series: 'peakquota_requests_total{zone="busy",result="refused"}', values: 0+600x30}
    alert_rule_test:
      - {alertname: PeakquotaRefusalSpike, eval_time: 15m}
      - alertname: PeakquotaRefusalSpike
        eval_time: 20m
        exp_alerts:
          - exp_labels: {zone: api, severity: warning}
            exp_annotations:
              summary: Zone api refuses 25% of its requests
              action: "See who: peakquota top api --since 1h"

  - name: shedding must be much, a large share, and lasting, and is not refusing
    interval: 1m
    input_series:
      # From minute 10, a quarter of api's requests, all on one of two replicas.
      - {series: 'peakquota_requests_total{zone="api",result="allowed",instance="a"}', values: 0+180x30}
      - {series: 'peakquota_requests_total{zone="api",result="allowed",instance="b"}', values: 0+180x30}
      - {series: 'peakquota_requests_total{zone="api",result="shed",instance="a"}', values: 0x10 120+120x19}
      # A rush of three minutes.
      - {series: 'peakquota_requests_total{zone="short",result="allowed"}', values: 0+12000x30}
      - {series: 'peakquota_requests_total{zone="short",result="shed"}', values: 0x10 15000 30000 45000x17}
      - {series: 'peakquota_requests_total{zone="quiet",result="allowed"}', values: 0+5x30}
      - {series: 'peakquota_requests_total{zone="quiet",result="shed"}', values: 0+5x30}
      - {series: 'peakquota_requests_total{zone="busy",result="allowed"}', values: 0+60000x30}
      - {series: 'peakquota_requests_total{zone="busy",result="shed"}', values: 0+600x30}
    alert_rule_test:
      - {alertname: PeakquotaShedding, eval_time: 17m}
      - alertname: PeakquotaShedding
        eval_time: 25m
        exp_alerts:
          - exp_labels: {zone: api, severity: warning}
            exp_annotations:
              summary: Zone api sheds 25% of its requests
              action: "See who takes the backend's time: peakquota top api --since 5m --by time. If no request waits, check the proxy's CPU"
      - {alertname: PeakquotaRefusalSpike, eval_time: 25m}
      - {alertname: PeakquotaUncheckedRequests, eval_time: 25m}

  - name: refusing everyone pages, and refusing one client's flood does not
    interval: 1m
    input_series:
      # From minute 30 only an exempt health check gets through.
      - {series: 'peakquota_requests_total{zone="api",result="allowed"}', values: 0+600x30 18000x300}
      - {series: 'peakquota_requests_total{zone="api",result="refused"}', values: 0x30 600+600x300}
      - {series: 'peakquota_requests_total{zone="api",result="exempt"}', values: 0+120x330}
      # From minute 30 all clients count as one, which may send 30 a minute.
      - {series: 'peakquota_requests_total{zone="merged",result="allowed"}', values: 0+600x30 18030+30x29}
      - {series: 'peakquota_requests_total{zone="merged",result="refused"}', values: 0x30 570+570x29}
      # From minute 30 the backend hangs.
      - {series: 'peakquota_requests_total{zone="stuck",result="allowed"}', values: 0+600x30 18000x29}
      - {series: 'peakquota_requests_total{zone="stuck",result="shed"}', values: 0x30 600+600x29}
      # 99% are refused, and as many are allowed as before.
      - {series: 'peakquota_requests_total{zone="flood",result="allowed"}', values: 0+600x60}
      - {series: 'peakquota_requests_total{zone="flood",result="refused"}', values: 0x30 60000+60000x29}
      # The only client of the night has used up its quota, and retries now and then.
      - {series: 'peakquota_requests_total{zone="quiet",result="allowed"}', values: 0x60}
      - {series: 'peakquota_requests_total{zone="quiet",result="refused"}', values: 0+6x60}
    alert_rule_test:
      - {alertname: PeakquotaAllRefused, eval_time: 36m}
      - alertname: PeakquotaAllRefused
        eval_time: 40m
        exp_alerts:
          - &everyone
            exp_labels: {zone: api, severity: page}
            exp_annotations:
              summary: Zone api refuses or sheds 100% of its requests
              action: "Check the last config change, and whether all clients count as one: peakquota top api --since 1h"
          - exp_labels: {zone: merged, severity: page}
            exp_annotations:
              summary: Zone merged refuses or sheds 95% of its requests
              action: "Check the last config change, and whether all clients count as one: peakquota top merged --since 1h"
          - exp_labels: {zone: stuck, severity: page}
            exp_annotations:
              summary: Zone stuck refuses or sheds 100% of its requests
              action: "Check the last config change, and whether all clients count as one: peakquota top stuck --since 1h"
      - {alertname: PeakquotaAllRefused, eval_time: 5h, exp_alerts: [*everyone]}

  - name: a zone that vanishes pages, and a restart or an idle zone does not
    interval: 1m
    input_series:
      - {series: 'peakquota_requests_total{zone="api",result="allowed",instance="a"}', values: 0+600x9 stale}
      - {series: 'peakquota_requests_total{zone="api",result="allowed",instance="b"}', values: 0+600x9 stale}
      - {series: 'peakquota_requests_total{zone="replaced",result="allowed",instance="a"}', values: 0+600x9 stale}
      - {series: 'peakquota_requests_total{zone="replaced",result="allowed",instance="b"}', values: _x13 0+600x70}
      - {series: 'peakquota_requests_total{zone="idle",result="allowed"}', values: 0x80}
    alert_rule_test:
      - {alertname: PeakquotaZoneMissing, eval_time: 14m}
      - alertname: PeakquotaZoneMissing
        eval_time: 15m
        exp_alerts: &missing
          - exp_labels: {zone: api, severity: page}
            exp_annotations:
              summary: Zone api is gone from every proxy
              action: Its routes are unlimited or down. Check the proxies and the last config change
      - {alertname: PeakquotaZoneMissing, eval_time: 1h, exp_alerts: *missing}
      - {alertname: PeakquotaZoneMissing, eval_time: 1h15m}

  - name: a healthy zone does not hide the troubles of its namesake in another namespace
    interval: 1m
    input_series:
      - {series: 'peakquota_requests_total{namespace="shop",zone="api",result="allowed"}', values: 0+600000x30}
      - {series: 'peakquota_decision_seconds_bucket{namespace="shop",zone="api",le="0.025"}', values: 0+600000x30}
      - {series: 'peakquota_decision_seconds_bucket{namespace="shop",zone="api",le="0.1"}', values: 0+600000x30}
      - {series: 'peakquota_decision_seconds_bucket{namespace="shop",zone="api",le="+Inf"}', values: 0+600000x30}
      - {series: 'peakquota_limit_active{namespace="shop",zone="api",limit="peak"}', values: 1x30}
      - {series: 'peakquota_requests_total{namespace="blog",zone="api",result="refused"}', values: 0+300x30}
      - {series: 'peakquota_requests_total{namespace="blog",zone="api",result="shed"}', values: 0+270x30}
      - {series: 'peakquota_requests_total{namespace="blog",zone="api",result="unchecked"}', values: 0+30x30}
      - {series: 'peakquota_store_errors_total{namespace="blog",zone="api"}', values: 0+30x30}
      - {series: 'peakquota_decision_seconds_bucket{namespace="blog",zone="api",le="0.025"}', values: 0x30}
      - {series: 'peakquota_decision_seconds_bucket{namespace="blog",zone="api",le="0.1"}', values: 0+600x30}
      - {series: 'peakquota_decision_seconds_bucket{namespace="blog",zone="api",le="+Inf"}', values: 0+600x30}
      - {series: 'peakquota_store_up{namespace="blog",zone="api"}', values: 0x30}
      - {series: 'peakquota_evictions_total{namespace="blog",zone="api"}', values: 0+10x30}
      - {series: 'peakquota_requests_total{namespace="wiki",zone="api",result="allowed"}', values: 0+600x9 stale}
    promql_expr_test:
      - expr: count by (alertname, namespace) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="PeakquotaAllRefused",namespace="blog"}', value: 1}
          - {labels: '{alertname="PeakquotaRefusalSpike",namespace="blog"}', value: 1}
          - {labels: '{alertname="PeakquotaShedding",namespace="blog"}', value: 1}
          - {labels: '{alertname="PeakquotaUncheckedRequests",namespace="blog"}', value: 1}
          - {labels: '{alertname="PeakquotaSlowDecisions",namespace="blog"}', value: 1}
          - {labels: '{alertname="PeakquotaStoreDown",namespace="blog"}', value: 1}
          - {labels: '{alertname="PeakquotaEvictions",namespace="blog"}', value: 1}
          - {labels: '{alertname="PeakquotaZoneMissing",namespace="wiki"}', value: 1}
      # The shop is in its peak, and the blog is not.
      - expr: zone:peakquota_offpeak_requests:rate5m
        eval_time: 20m
        exp_samples:
          - {labels: 'zone:peakquota_offpeak_requests:rate5m{namespace="blog",zone="api"}', value: 10}
    alert_rule_test:
      - alertname: PeakquotaRefusalSpike
        eval_time: 20m
        exp_alerts:
          - exp_labels: {namespace: blog, zone: api, severity: warning}
            exp_annotations:
              summary: Zone blog/api refuses 50% of its requests
              action: "See who: peakquota top api --since 1h"

  - name: an invalid middleware pages until it is fixed, unless it is fixed at once
    interval: 1m
    input_series:
      - {series: 'peakquota_config_errors{middleware="limits@file",instance="a"}', values: 0 1 1 1 1 0}
      - {series: 'peakquota_config_errors{middleware="limits@file",instance="b"}', values: 0 1 1 1 1 0}
      - {series: 'peakquota_config_errors{middleware="undone@file",instance="a"}', values: 0 0 1 1 0 0}
      - {series: 'peakquota_config_errors{middleware="valid@file",instance="a"}', values: 0x5}
    alert_rule_test:
      - alertname: PeakquotaConfigErrors
        eval_time: 3m
        exp_alerts:
          - exp_labels: {middleware: limits@file, severity: page}
            exp_annotations:
              summary: Middleware limits@file has an invalid config on 2 of its replicas
              action: Fix it before Traefik restarts, or its routes will answer 404. Traefik's log and peakquota check name the mistake
      - {alertname: PeakquotaConfigErrors, eval_time: 5m}

  - name: a failover does not page, an outage does
    interval: 1m
    input_series:
      - {series: 'peakquota_store_up{zone="api",instance="a"}', values: 1 0 1 1 0 0 0 1}
      - {series: 'peakquota_store_up{zone="api",instance="b"}', values: 1 0 1 1 1 1 1 1}
    alert_rule_test:
      - {alertname: PeakquotaStoreDown, eval_time: 1m}
      - alertname: PeakquotaStoreDown
        eval_time: 6m
        exp_alerts:
          - exp_labels: {zone: api, severity: page}
            exp_annotations:
              summary: Zone api cannot use Redis on 1 of its replicas
              action: Read the proxy's log, and run peakquota doctor
      - {alertname: PeakquotaStoreDown, eval_time: 7m}

  - name: failures of Redis must last, and count even though on_error local allows the requests
    interval: 1m
    input_series:
      - {series: 'peakquota_requests_total{zone="api",result="allowed"}', values: 0+1000x20}
      - {series: 'peakquota_store_errors_total{zone="api"}', values: 0+50x20}
      - {series: 'peakquota_requests_total{zone="blip",result="allowed"}', values: 0+950x20}
      - {series: 'peakquota_store_errors_total{zone="blip"}', values: 0x9 20x10}
    alert_rule_test:
      - alertname: PeakquotaUncheckedRequests
        eval_time: 14m
        exp_alerts:
          - exp_labels: {zone: api, severity: warning}
            exp_annotations:
              summary: Zone api could not check 5% of its requests in Redis
              action: Read the proxy's log, and run peakquota doctor

  - name: a few failed fetches of a JWKS do not warn, an outage does until it ends
    interval: 1m
    input_series:
      - {series: 'peakquota_jwks_up{zone="api",instance="a"}', values: 1 0 0 0 0 0 0 1}
      - {series: 'peakquota_jwks_up{zone="api",instance="b"}', values: 1 0 0 0 0 0 0 1}
      - {series: 'peakquota_jwks_up{zone="api",instance="c"}', values: 1x7}
      - {series: 'peakquota_jwks_up{zone="blip",instance="a"}', values: 1 0 0 1 0 0 0 1}
    alert_rule_test:
      - {alertname: PeakquotaJWKSDown, eval_time: 5m}
      - alertname: PeakquotaJWKSDown
        eval_time: 6m
        exp_alerts:
          - exp_labels: {zone: api, severity: warning}
            exp_annotations:
              summary: Zone api cannot refresh its JWKS on 2 of its replicas
              action: Read the proxy's log. Do not restart it, because it would lose the keys that it has
      - {alertname: PeakquotaJWKSDown, eval_time: 7m}

  - name: a wrong audience, claim or key warns, and forged tokens do not
    interval: 1m
    input_series:
      - {series: 'peakquota_ignored_total{zone="audience",setting="jwt",reason="audience"}', values: 0+600x90}
      - {series: 'peakquota_valid_tokens_total{zone="audience"}', values: 0+60x90}
      - {series: 'peakquota_ignored_total{zone="claim",setting="key",reason="no_claim"}', values: 0+600x90}
      - {series: 'peakquota_valid_tokens_total{zone="claim"}', values: 0+600x90}
      - {series: 'peakquota_ignored_total{zone="key",setting="jwt",reason="signature"}', values: 0x70 600+600x19}
      - {series: 'peakquota_valid_tokens_total{zone="key"}', values: 0+600x70 42000x19}
      - {series: 'peakquota_ignored_total{zone="usual",setting="jwt",reason="expired"}', values: 0+60x90}
      - {series: 'peakquota_valid_tokens_total{zone="usual"}', values: 0+600x90}
      - {series: 'peakquota_ignored_total{zone="forged",setting="jwt",reason="signature"}', values: 0x70 60000+60000x19}
      - {series: 'peakquota_valid_tokens_total{zone="forged"}', values: 0+600x90}
      - {series: 'peakquota_ignored_total{zone="idle",setting="jwt",reason="unknown_key"}', values: 0+60000x90}
      - {series: 'peakquota_valid_tokens_total{zone="idle"}', values: 0x90}
    alert_rule_test:
      - {alertname: PeakquotaTokensIgnored, eval_time: 10m}
      - alertname: PeakquotaTokensIgnored
        eval_time: 88m
        exp_alerts:
          - exp_labels: {zone: audience, severity: warning}
            exp_annotations:
              summary: Zone audience ignores most tokens, so customers are counted as strangers
              action: Compare the jwt block with a real token. peakquota_ignored_total and the proxy's log give the reason
          - exp_labels: {zone: claim, severity: warning}
            exp_annotations:
              summary: Zone claim ignores most tokens, so customers are counted as strangers
              action: Compare the jwt block with a real token. peakquota_ignored_total and the proxy's log give the reason
          - exp_labels: {zone: key, severity: warning}
            exp_annotations:
              summary: Zone key ignores most tokens, so customers are counted as strangers
              action: Compare the jwt block with a real token. peakquota_ignored_total and the proxy's log give the reason

  - name: two slow decisions in a hundred are too many, one in a thousand is not
    interval: 1m
    input_series:
      - {series: 'peakquota_decision_seconds_bucket{zone="api",le="0.025"}', values: 0+980x20}
      - {series: 'peakquota_decision_seconds_bucket{zone="api",le="0.1"}', values: 0+1000x20}
      - {series: 'peakquota_decision_seconds_bucket{zone="api",le="+Inf"}', values: 0+1000x20}
      - {series: 'peakquota_decision_seconds_bucket{zone="fast",le="0.025"}', values: 0+999x20}
      - {series: 'peakquota_decision_seconds_bucket{zone="fast",le="0.1"}', values: 0+1000x20}
      - {series: 'peakquota_decision_seconds_bucket{zone="fast",le="+Inf"}', values: 0+1000x20}
    alert_rule_test:
      - {alertname: PeakquotaSlowDecisions, eval_time: 5m}
      - alertname: PeakquotaSlowDecisions
        eval_time: 15m
        exp_alerts:
          - exp_labels: {zone: api, severity: warning}
            exp_annotations:
              summary: One decision in a hundred in zone api takes over 25 ms
              action: Run peakquota doctor from the proxy's network

  - name: evictions must last
    interval: 1m
    input_series:
      - {series: 'peakquota_evictions_total{zone="api"}', values: 0+10x20}
      - {series: 'peakquota_evictions_total{zone="once"}', values: 0 500x19}
    alert_rule_test:
      - alertname: PeakquotaEvictions
        eval_time: 15m
        exp_alerts:
          - exp_labels: {zone: api, severity: warning}
            exp_annotations:
              summary: Zone api forgets clients whose counts still matter
              action: Raise max_clients, or stop invented keys with a limit that has key ip

  - name: only the proxies' targets are watched
    interval: 1m
    input_series:
      - {series: 'up{job="peakquota-caddy",instance="caddy-1:9180"}', values: 0x10}
      - {series: 'up{job="peakquota-caddy",instance="caddy-2:9180"}', values: 1x10}
      - {series: 'up{job="node",instance="db:9100"}', values: 0x10}
    alert_rule_test:
      - alertname: PeakquotaNotScraped
        eval_time: 6m
        exp_alerts:
          - exp_labels: {job: peakquota-caddy, instance: "caddy-1:9180", severity: warning}
            exp_annotations:
              summary: Prometheus cannot read the metrics of caddy-1:9180
              action: Check the proxy and its metrics route
