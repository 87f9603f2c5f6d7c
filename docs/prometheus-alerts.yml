# Alert rules for Prometheus. The first expects the scrape job to be named "rusquitto".
groups:
  - name: rusquitto
    rules:
      - alert: RusquittoDown
        expr: up{job="rusquitto"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer"
          description: "Check the process and its log."

      - alert: RusquittoDroppingMessages
        expr: rate(rusquitto_messages_dropped_total{reason!~"expired|disconnected|session_ended"}[5m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} drops messages: {{ $labels.reason }}"
          description: "The log and `rusquitto ctl clients` name the subscribers."

      - alert: RusquittoOverloaded
        expr: rusquitto_scheduling_delay_seconds > 0.05
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Shard {{ $labels.shard }} of {{ $labels.instance }} is behind"
          description: "Give the broker more cores, or see [overload]."

      - alert: RusquittoSlowDelivery
        expr: histogram_quantile(0.9, rate(rusquitto_message_latency_seconds_bucket[5m])) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "A tenth of the messages wait over a second in {{ $labels.instance }}"
          description: "Look for long queues with `rusquitto ctl clients` and `ctl groups`."

      - alert: RusquittoNobodyListens
        expr: rate(rusquitto_messages_no_subscriber_total[5m]) > 0.9 * rate(rusquitto_messages_received_total[5m])
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Nearly all messages to {{ $labels.instance }} have no subscriber"
          description: "Check that the backend is subscribed, with `rusquitto why -t TOPIC`."

      - alert: RusquittoRefusingClients
        expr: sum without (reason) (rate(rusquitto_connections_refused_total[5m])) > 0.1 + rate(rusquitto_connects_total[5m])
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} refuses more clients than it lets in"
          description: "The log says who and why."

      - alert: RusquittoStoreFailing
        expr: increase(rusquitto_store_failures_total[5m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "The store of {{ $labels.instance }} cannot read or commit"
          description: "Check its disk."

      - alert: RusquittoStoreFull
        expr: rusquitto_store_full == 1
        labels: {severity: critical}
        annotations:
          summary: "The store of {{ $labels.instance }} is full, and refuses publishers"
          description: "Free disk space, or raise persistence.max_size."

      - alert: RusquittoBridgeDown
        expr: rusquitto_bridge_up == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.name }} on {{ $labels.instance }} does not get through"
          description: "`rusquitto ctl bridges` shows its last error."

      - alert: RusquittoBridgeGivingUp
        expr: increase(rusquitto_bridge_messages_refused_total[5m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.name }} on {{ $labels.instance }} has given up messages"
          description: "The other end rejects them; see the log."

      - alert: RusquittoCertificateExpiring
        expr: rusquitto_certificate_expiry_timestamp_seconds - time() < 7 * 86400
        labels: {severity: warning}
        annotations:
          summary: "A certificate of {{ $labels.instance }} ends within a week"
          description: "Renew it. It needs no restart."

      - alert: RusquittoLeftDraining
        expr: rusquitto_draining == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has refused clients for an hour"
          description: "Stop it, or run `rusquitto ctl drain --cancel`."

      - alert: RusquittoNodeCutOff
        expr: rusquitto_cluster_ready == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not serve in its cluster"
          description: "Its /readyz says why. A majority of the NATS servers has to be up."

      - alert: RusquittoPartitionUnserved
        expr: rusquitto_cluster_partitions_unserved > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} sees partitions that no node serves"
          description: "Their clients wait. `rusquitto ctl nodes --json` names the owners; see their logs."

      - alert: RusquittoNodeMissing
        expr: rusquitto_cluster_members < max_over_time(rusquitto_cluster_members[1h])
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} sees fewer nodes than within the last hour"
          description: "`rusquitto ctl nodes` lists those that have left or been evicted."

      - alert: RusquittoNodesDiffer
        expr: rusquitto_cluster_differing_nodes > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Some nodes have other settings than {{ $labels.instance }}"
          description: "`rusquitto ctl nodes` says which. Give all the same, and reload."
