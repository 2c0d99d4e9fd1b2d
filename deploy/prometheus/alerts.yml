groups:
  - name: gaitway
    rules:
      - alert: GaitwayDown
        expr: absent(up{job="gaitway"} == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No server responds to scrapes. Check its log.

      - alert: GaitwayReplicaLost
        expr: count(up{job="gaitway"} == 1) < max_over_time(count(up{job="gaitway"} == 1)[1d:1m])
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Fewer servers are up than at the peak of the last 24 hours.

      - alert: GaitwayRecordUnreadable
        expr: gaitway_store_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot read its database."

      - alert: GaitwayDiskFull
        # increase() misses the increment that creates a series.
        expr: |
          increase(gaitway_refusals_total{reason="STORAGE_FULL"}[15m]) > 0
          or (gaitway_refusals_total{reason="STORAGE_FULL"} > 0
              unless gaitway_refusals_total{reason="STORAGE_FULL"} offset 15m)
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} rejected a write because its disk is full. Free space."

      - alert: GaitwayAuditLogBehind
        expr: gaitway_audit_backlog > 1000 or min_over_time(gaitway_audit_backlog[10m]) > 100
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot write its audit log. A restart would lose events."

      - alert: GaitwayFaults
        expr: |
          sum(rate(gaitway_calls_total{code="INTERNAL"}[5m]))
            / sum(rate(gaitway_calls_total[5m])) > 0.01
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Over 1% of calls fail with INTERNAL. The log has each cause by request id.

      - alert: GaitwayWorkersFailing
        expr: increase(gaitway_worker_failures_total[15m]) > 3
        labels: {severity: warning}
        annotations:
          summary: "Workers of {{ $labels.instance }} crash or hang. Check its memory and the clips."

      - alert: GaitwayQueueFilling
        expr: avg_over_time(gaitway_queue_depth[5m]) > 0.75 * gaitway_queue_capacity
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is near overload. Add cores, a GPU or replicas."

      - alert: GaitwayKeysRefused
        expr: sum(rate(gaitway_calls_total{code=~"UNAUTHENTICATED|PERMISSION_DENIED"}[5m])) > 0.2
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Many calls fail authorization. A client is misconfigured, or keys are guessed.

      - alert: GaitwayNothingCanMatch
        expr: gaitway_info{calibrated="false"}
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Bundle {{ $labels.bundle_id }} has no thresholds. Run `gaitway calibrate`."

      - alert: GaitwayTracksUnusable
        expr: |
          sum(increase(gaitway_track_refusals_total[1h]))
            > 20 + 4 * (sum(increase(gaitway_usable_tracks_total[1h])) or vector(0))
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Over 80% of tracks are unusable. Check the camera with `gaitway inspect`.
