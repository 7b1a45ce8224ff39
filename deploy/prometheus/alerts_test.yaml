# promtool test rules deploy/prometheus/alerts_test.yaml
rule_files: [alerts.yaml]
tests:
  - name: each alert is quiet for ten minutes, and then fires once for two processes
    interval: 1m
    input_series:
      - { series: 'reveil_oldest_waiting_event_seconds{agent="a",pod="1"}', values: 1x10 61+60x30 }
      - { series: 'reveil_oldest_waiting_event_seconds{agent="a",pod="2"}', values: 1x10 61+60x30 }
      - { series: 'reveil_timer_overdue_seconds{agent="a"}', values: 0x10 60+60x30 }
      - { series: 'reveil_alarm{agent="a",about="schedule brief"}', values: _x11 1x30 }
      - { series: 'reveil_alarm{agent="a",about="channel slack"}', values: 1x40 }
      - { series: 'reveil_dead_letters{agent="a"}', values: 0x10 1x30 }
      - { series: 'reveil_oldest_review_seconds{agent="a"}', values: 0+60x40 }
      - { series: 'reveil_spend_today_usd{agent="a",pod="1"}', values: 60x10 120x30 }
      - { series: 'reveil_spend_today_usd{agent="a",pod="2"}', values: 60x10 120x30 }
      - { series: 'reveil_model_call_seconds_count{agent="a",model="m",result="ok"}', values: 0+9x10 90x30 }
      - { series: 'reveil_model_call_seconds_count{agent="a",model="m",result="error"}', values: 0+1x40 }
      - { series: 'reveil_servers_up{agent="a",pod="1"}', values: 1x40 }
      - { series: 'reveil_servers_up{agent="a",pod="2"}', values: 1x10 0x30 }
    promql_expr_test:
      - { expr: ALERTS, eval_time: 10m, exp_samples: [] }
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 35m
        exp_samples:
          - { labels: '{alertname="ReveilEventsWait"}', value: 1 }
          - { labels: '{alertname="ReveilTimersOverdue"}', value: 1 }
          - { labels: '{alertname="ReveilScheduleDidNotRun"}', value: 1 }
          - { labels: '{alertname="ReveilDeadLetters"}', value: 1 }
          - { labels: '{alertname="ReveilReviewsWait"}', value: 1 }
          - { labels: '{alertname="ReveilSpend"}', value: 1 }
          - { labels: '{alertname="ReveilModelFails"}', value: 1 }
          - { labels: '{alertname="ReveilServersDown"}', value: 1 }
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 70m
        exp_samples:
          - { labels: '{alertname="ReveilAbsent"}', value: 1 }
    alert_rule_test:
      - alertname: ReveilSpend
        eval_time: 35m
        exp_alerts:
          - exp_labels: { agent: a, severity: warning }
            exp_annotations: { summary: "a has spent $120 today. See `reveil top`." }
