# The spec is examples/monitoring/alerts.yml, and a test holds the two equal.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: peakquota
spec:
  groups:
    - name: peakquota
      rules:
        - record: zone:peakquota_requests:rate5m
          expr: sum by (namespace, zone) (rate(peakquota_requests_total[5m]))

        # The peak is whenever a limit named "peak" applies, and for as long after
        # as the rate remembers it. Put your own limit's name here.
        - record: zone:peakquota_offpeak_requests:rate5m
          expr: |
            zone:peakquota_requests:rate5m
              unless on (namespace, zone) max_over_time(peakquota_limit_active{limit="peak"}[5m]) == 1

        # The usual is the 95th percentile of the last week's off-peak traffic.
        - record: zone:peakquota_offpeak_requests:usual
          expr: quantile_over_time(0.95, zone:peakquota_offpeak_requests:rate5m[7d] offset 1h)

        - record: zone:peakquota_allowed_requests:rate5m
          expr: sum by (namespace, zone) (rate(peakquota_requests_total{result="allowed"}[5m]))

        # One client's flood can be 90% of the requests while everyone else is served.
        # So this pages only if the allowed traffic has also collapsed.
        - alert: PeakquotaAllRefused
          expr: |
            sum by (namespace, zone) (rate(peakquota_requests_total{result=~"refused|shed"}[5m]))
              / sum by (namespace, zone) (rate(peakquota_requests_total{result!="exempt"}[5m])) > 0.9
            and sum by (namespace, zone) (rate(peakquota_requests_total{result=~"refused|shed"}[5m])) > 1
            unless zone:peakquota_allowed_requests:rate5m > avg_over_time(zone:peakquota_allowed_requests:rate5m[3h]) / 4
          for: 5m
          labels:
            severity: page
          annotations:
            summary: "Zone {{ with $labels.namespace }}{{ . }}/{{ end }}{{ $labels.zone }} refuses or sheds {{ $value | humanizePercentage }} of its requests"
            action: "Check the last config change, and whether all clients count as one: peakquota top {{ $labels.zone }} --since 1h"

        # A zone has its series from the moment it loads, even without traffic. The
        # alert ends by itself an hour after the zone was last seen.
        - alert: PeakquotaZoneMissing
          expr: |
            count by (namespace, zone) (last_over_time(peakquota_requests_total[1h]))
            unless count by (namespace, zone) (peakquota_requests_total)
          for: 5m
          labels:
            severity: page
          annotations:
            summary: "Zone {{ with $labels.namespace }}{{ . }}/{{ end }}{{ $labels.zone }} is gone from every proxy"
            action: "Its routes are unlimited or down. Check the proxies and the last config change"

        # Only Traefik has this metric. Caddy refuses to load an invalid config.
        - alert: PeakquotaConfigErrors
          expr: count by (namespace, middleware) (peakquota_config_errors > 0)
          for: 2m
          labels:
            severity: page
          annotations:
            summary: "Middleware {{ $labels.middleware }} has an invalid config on {{ $value }} of its replicas"
            action: "Fix it before Traefik restarts, or its routes will answer 404. Traefik's log and peakquota check name the mistake"

        - alert: PeakquotaRefusalSpike
          expr: |
            sum by (namespace, zone) (rate(peakquota_requests_total{result="refused"}[5m]))
              / zone:peakquota_requests:rate5m > 0.1
            and sum by (namespace, zone) (rate(peakquota_requests_total{result="refused"}[5m])) > 1
          for: 5m
          labels:
            severity: warning
          annotations:
            summary: "Zone {{ with $labels.namespace }}{{ . }}/{{ end }}{{ $labels.zone }} refuses {{ $value | humanizePercentage }} of its requests"
            action: "See who: peakquota top {{ $labels.zone }} --since 1h"

        # Shedding in a short rush is normal. A request is also shed, with or without
        # capacity, when the proxy is too busy to get it to Redis in time.
        - alert: PeakquotaShedding
          expr: |
            sum by (namespace, zone) (rate(peakquota_requests_total{result="shed"}[5m]))
              / zone:peakquota_requests:rate5m > 0.05
            and sum by (namespace, zone) (rate(peakquota_requests_total{result="shed"}[5m])) > 1
          for: 10m
          labels:
            severity: warning
          annotations:
            summary: "Zone {{ with $labels.namespace }}{{ . }}/{{ end }}{{ $labels.zone }} sheds {{ $value | humanizePercentage }} of its requests"
            action: "See who takes the backend's time: peakquota top {{ $labels.zone }} --since 5m --by time. If no request waits, check the proxy's CPU"

        # A zone in its first day may know only the night, so the alert is silent. For
        # two more days it may know only a weekend, so it takes four times the usual.
        # What also happened around this time yesterday, such as a daily job, is ignored.
        - alert: PeakquotaTrafficOutsidePeak
          expr: |
            (
              zone:peakquota_offpeak_requests:rate5m > 2 * zone:peakquota_offpeak_requests:usual
                and zone:peakquota_requests:rate5m offset 3d
              or
              zone:peakquota_offpeak_requests:rate5m > 4 * zone:peakquota_offpeak_requests:usual
                and zone:peakquota_requests:rate5m offset 1d
            ) > 1
            unless zone:peakquota_offpeak_requests:rate5m
              < 2 * max_over_time(zone:peakquota_offpeak_requests:rate5m[2h] offset 23h)
          for: 10m
          labels:
            severity: page
          annotations:
            summary: "Zone {{ with $labels.namespace }}{{ . }}/{{ end }}{{ $labels.zone }} gets {{ $value | humanize }} requests a second outside its peak, over twice the usual"
            action: "See who: peakquota top {{ $labels.zone }} --since 1h"

        - alert: PeakquotaStoreDown
          expr: count by (namespace, zone) (peakquota_store_up == 0)
          for: 2m
          labels:
            severity: page
          annotations:
            summary: "Zone {{ with $labels.namespace }}{{ . }}/{{ end }}{{ $labels.zone }} cannot use Redis on {{ $value }} of its replicas"
            action: "Read the proxy's log, and run peakquota doctor"

        # Counts what on_error has decided, in any mode. So it also catches a Redis that fails too briefly for PeakquotaStoreDown.
        - alert: PeakquotaUncheckedRequests
          expr: |
            sum by (namespace, zone) (rate(peakquota_store_errors_total[5m]))
              / zone:peakquota_requests:rate5m > 0.01
          for: 5m
          labels:
            severity: warning
          annotations:
            summary: "Zone {{ with $labels.namespace }}{{ . }}/{{ end }}{{ $labels.zone }} could not check {{ $value | humanizePercentage }} of its requests in Redis"
            action: "Read the proxy's log, and run peakquota doctor"

        # Only zones with jwks have this metric. A running proxy keeps the keys that it has.
        - alert: PeakquotaJWKSDown
          expr: count by (namespace, zone) (peakquota_jwks_up == 0)
          for: 5m
          labels:
            severity: warning
          annotations:
            summary: "Zone {{ with $labels.namespace }}{{ . }}/{{ end }}{{ $labels.zone }} cannot refresh its JWKS on {{ $value }} of its replicas"
            action: "Read the proxy's log. Do not restart it, because it would lose the keys that it has"

        # Anyone can send forged or expired tokens, so those count only when the valid ones have collapsed,
        # as they do after a wrong key is deployed. The reasons that are named need a good signature.
        - alert: PeakquotaTokensIgnored
          expr: |
            sum by (namespace, zone) (rate(peakquota_ignored_total{reason=~"issuer|audience|not_yet_valid"}[5m])) > 0.1
              > sum by (namespace, zone) (rate(peakquota_valid_tokens_total[5m]))
            or
            sum by (namespace, zone) (rate(peakquota_ignored_total{reason="no_claim"}[5m])) > 0.1
              > sum by (namespace, zone) (rate(peakquota_valid_tokens_total[5m])) / 2
            or
            sum by (namespace, zone) (rate(peakquota_ignored_total{setting="jwt"}[5m]))
              > sum by (namespace, zone) (rate(peakquota_valid_tokens_total[5m]))
            and sum by (namespace, zone) (rate(peakquota_valid_tokens_total[5m] offset 1h)) > 0.1
              > 10 * sum by (namespace, zone) (rate(peakquota_valid_tokens_total[5m]))
          for: 10m
          labels:
            severity: warning
          annotations:
            summary: "Zone {{ with $labels.namespace }}{{ . }}/{{ end }}{{ $labels.zone }} ignores most tokens, so customers are counted as strangers"
            action: "Compare the jwt block with a real token. peakquota_ignored_total and the proxy's log give the reason"

        - alert: PeakquotaSlowDecisions
          expr: histogram_quantile(0.99, sum by (namespace, zone, le) (rate(peakquota_decision_seconds_bucket[5m]))) > 0.025
          for: 10m
          labels:
            severity: warning
          annotations:
            summary: "One decision in a hundred in zone {{ with $labels.namespace }}{{ . }}/{{ end }}{{ $labels.zone }} takes over 25 ms"
            action: "Run peakquota doctor from the proxy's network"

        - alert: PeakquotaEvictions
          expr: sum by (namespace, zone) (rate(peakquota_evictions_total[5m])) > 0
          for: 10m
          labels:
            severity: warning
          annotations:
            summary: "Zone {{ with $labels.namespace }}{{ . }}/{{ end }}{{ $labels.zone }} forgets clients whose counts still matter"
            action: "Raise max_clients, or stop invented keys with a limit that has key ip"

        # Without this one, a proxy that cannot be scraped silences all the others.
        - alert: PeakquotaNotScraped
          expr: up{job=~"peakquota.*"} == 0
          for: 5m
          labels:
            severity: warning
          annotations:
            summary: "Prometheus cannot read the metrics of {{ $labels.instance }}"
            action: "Check the proxy and its metrics route"
