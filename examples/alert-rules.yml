groups:
  - name: fanpost
    rules:
      - alert: FanpostRoleMissing
        expr: max by (role) (fanpost_replicas) == 0
        for: 1m
        annotations: {summary: "No {{ $labels.role }} is running."}
      - alert: FanpostServiceUnreachable
        expr: min by (service) (fanpost_connected) == 0
        for: 1m
        annotations: {summary: "A replica cannot reach the {{ $labels.service }}."}
      - alert: FanpostNotifiersBehind
        expr: max(fanpost_backlog_deliveries{state="queued"}) > 10000
        for: 5m
        annotations: {summary: "Deliveries are queuing up. Add notifiers."}
      - alert: FanpostSubscribersDown
        expr: max by (status) (fanpost_subscribers_in_trouble{status!="paused"}) > 0
        for: 15m
        annotations: {summary: "{{ $value }} subscribers are {{ $labels.status }}."}
      - alert: FanpostSignaturesRefused
        expr: sum(rate(fanpost_webhooks_refused_total{code=~"signature_.*"}[10m])) > 0
        for: 30m
        annotations: {summary: "Webhooks keep failing their signature check. A secret may have changed."}
