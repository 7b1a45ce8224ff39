# Example alerts. Every process reports its agent's state, so those gauges are taken with `max`.
groups:
  - name: reveil
    rules:
      - alert: ReveilEventsWait
        expr: max by (reveil_namespace, agent) (reveil_oldest_waiting_event_seconds) > 60
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.agent }}: no worker takes events. Start or add agent processes."

      - alert: ReveilTimersOverdue
        expr: max by (reveil_namespace, agent) (reveil_timer_overdue_seconds) > 600
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.agent }}: schedules do not fire on time. Is the timer role running?"

      - alert: ReveilScheduleDidNotRun
        expr: max by (reveil_namespace, agent, about) (reveil_alarm{about=~"schedule .+"}) > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.agent }}: {{ $labels.about }} was late or failed for some user."

      - alert: ReveilDeadLetters
        expr: max by (reveil_namespace, agent) (reveil_dead_letters) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.agent }}: see `reveil get dead-letters`."

      - alert: ReveilReviewsWait
        expr: max by (reveil_namespace, agent) (reveil_oldest_review_seconds) > 900
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.agent }}: users wait for a reviewer. See `reveil get reviews`."

      - alert: ReveilSpend
        expr: max by (reveil_namespace, agent) (reveil_spend_today_usd) > 100  # set your own
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.agent }} has spent ${{ $value }} today. See `reveil top`."

      # Runs wait out an outage of the model with no worker, so the alert on events stays quiet.
      - alert: ReveilModelFails
        expr: >
          sum by (reveil_namespace, agent, model) (rate(reveil_model_call_seconds_count{result="error"}[10m]))
          / sum by (reveil_namespace, agent, model) (rate(reveil_model_call_seconds_count[10m])) > 0.5
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.agent }}: most calls of {{ $labels.model }} fail."

      # Without the servers the gauges above are absent, and their alerts could not fire.
      - alert: ReveilServersDown
        expr: min by (reveil_namespace, agent) (reveil_servers_up) == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.agent }}: a process cannot reach NATS or Redis."

      - alert: ReveilAbsent
        expr: absent(reveil_servers_up)
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: No process answers a scrape. Are they running, and has Prometheus the token?
