# Add this file to rule_files. It expects the scrape job to be called ringlet: see docs/monitoring.md.
groups:
  - name: ringlet-outage
    rules:
      - alert: RingletKeysUnavailable
        # A peer that is cut off sees every key as unavailable, and RingletNotReady reports that. So take the best view.
        expr: min by (job, table) (ringlet_unavailable_keys_ratio) > 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $value | humanizePercentage }} of the keys of {{ $labels.table }} have no quorum"
          description: Requests for them fail. Start the peers that are down. "ringlet status" names them.
      - alert: RingletRequestsFailing
        expr: >
          sum by (job) (rate(ringlet_request_errors_total{code=~"unavailable|outcome-unknown|overloaded"}[5m]))
          > 0.01 * sum by (job) (rate(ringlet_requests_total[5m]))
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: Over 1% of requests fail at the peers
          description: Clients retry, so applications see fewer failures. "ringlet status" and "ringlet hot" say why.
      - alert: RingletDiskFailing
        expr: ringlet_disk_failing == 1
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} cannot write to its disk"
          description: It refuses writes. Free some space, or replace the disk.
      - alert: RingletCertificateAboutToExpire
        expr: ringlet_certificate_remaining_seconds < 3 * 86400
        labels: { severity: critical }
        annotations:
          summary: "The certificate of {{ $labels.instance }}, or its authority, expires within three days"
          description: Nobody can connect to it afterwards. Replace it, and reload.

  - name: ringlet-peers
    rules:
      - alert: RingletPeerDown
        expr: up{job="ringlet"} == 0
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped"
          description: It is down, starting or stopping. One more peer down may cost some keys their quorum.
      - alert: RingletMemberDead
        expr: max by (job) (ringlet_members{liveness="dead"}) > 0
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "Members that count as dead: {{ $value }}"
          description: Start them, or give them up with "ringlet remove".
      - alert: RingletNotReady
        expr: ringlet_ready == 0
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} cannot serve"
          description: Its /v1/ready says why.
      - alert: RingletSlow
        # Set the bound from your own usual figure.
        expr: histogram_quantile(0.99, sum by (job, instance, le) (rate(ringlet_request_duration_seconds_bucket[5m]))) > 0.25
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "The p99 of {{ $labels.instance }} is {{ $value | humanizeDuration }}"
          description: Look at its disk and its CPU, and at "ringlet hot".
      - alert: RingletUnhealthy
        expr: min by (job) (ringlet_healthy) == 0
        for: 2h
        labels: { severity: warning }
        annotations:
          summary: The cluster has not been healthy for two hours
          description: A long move or index build sets this off too. "ringlet status" says why.

  - name: ringlet-data
    rules:
      - alert: RingletDamage
        # The count is since the peer started, so damage that it finds at its start shows no increase.
        expr: ringlet_damaged_files_total > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} has found damaged files"
          description: It mends itself, but its disk may be failing. Its log names the files. This lasts until it restarts.
      - alert: RingletNotMended
        expr: ringlet_lost_spans > 0 or ringlet_casts_no_vote == 1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} has not mended what it lost"
          description: Those keys are a copy short. "ringlet status" says what mending waits for.
      - alert: RingletOutOfStep
        expr: ringlet_repair_caught_up == 0 or ringlet_stand_in_copies > 0
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} is not in step with its fellow replicas"
          description: Some writes have fewer copies than they should. "ringlet status" says why.
      - alert: RingletMoveStuck
        expr: ringlet_move_stuck == 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} cannot copy its ranges"
          description: See "ringlet rebalance status".
      - alert: RingletIndexBehind
        expr: max by (job, table, field) (ringlet_index_lag_seconds) > 30
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "The index on {{ $labels.field }} of {{ $labels.table }} is {{ $value | humanizeDuration }} behind"
          description: A find by it misses recent writes.
      - alert: RingletChangesBehind
        expr: max by (job, table) (ringlet_change_log_delay_seconds) > 10
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "Changes of {{ $labels.table }} have waited {{ $value | humanizeDuration }} for its log"
          description: Consumers are behind, and busy keys will refuse writes. "ringlet status" says why.
      - alert: RingletLogNotTrimmed
        expr: max by (job, table) (ringlet_change_log_untrimmed_seconds) > 600
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "The log of changes of {{ $labels.table }} cannot be trimmed"
          description: It grows meanwhile. Bring back, or remove, any peer that is down.

  - name: ringlet-security
    rules:
      - alert: RingletCertificateExpiring
        expr: ringlet_certificate_remaining_seconds < 30 * 86400
        labels: { severity: warning }
        annotations:
          summary: "The certificate of {{ $labels.instance }}, or its authority, expires within 30 days"
          description: Replace it, and reload.
      - alert: RingletReloadFailed
        expr: ringlet_reload_failed == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} found a bad secret or certificate file"
          description: It kept the old ones, but might not start again. Its log says why.
      - alert: RingletRefusals
        expr: sum by (job) (rate(ringlet_refusals_total[5m])) > 0.1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: Callers keep being refused over their tokens
          description: One has an old or too narrow token, or someone is guessing. The peers' logs say who.
