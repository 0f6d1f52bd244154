groups:
  - name: perfhook
    rules:
      - alert: PerfhookLosingEvents
        expr: increase(perfhook_collector_lost_total[10m]) > 0
        annotations:
          summary: "{{ $labels.collector }} on {{ $labels.instance }} has {{ $labels.kind }} losses"
      - alert: PerfhookCollectorDown
        expr: perfhook_collector_up == 0
        for: 5m
        annotations:
          summary: "{{ $labels.collector }} on {{ $labels.instance }} is not measuring"
      - alert: PerfhookSeriesOverflowing
        expr: increase(perfhook_collector_overflowed_rows_total[30m]) > 0
        annotations:
          summary: "{{ $labels.collector }} on {{ $labels.instance }} has reached max_series"
      - alert: PerfhookConfigRefused
        expr: perfhook_config_reload_successful == 0
        annotations:
          summary: "{{ $labels.instance }} still runs its previous config"
