# Prometheus alert rules for profd, for Prometheus 2.26 or later. docs/rollout.md says what to do about
# each. None needs anyone at night: the host's own work goes on whatever happens to profd.
groups:
  - name: profd
    rules:
      - alert: ProfdDown
        # A target is profd's if its job says so, or if it has lately answered as profd.
        expr: |
          up == 0
          and on (job, instance) (up{job=~".*profd.*"} or last_over_time(profd_build_info[1d]))
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: profd on {{ $labels.instance }} does not answer.
          description: Read its log, and check that listen names an address that Prometheus can reach.

      - alert: ProfdRestarting
        expr: changes(profd_start_time_seconds[1h]) > 3
        labels:
          severity: warning
        annotations:
          summary: profd on {{ $labels.instance }} has restarted {{ $value }} times in an hour.
          description: Look for its last lines in the log, and for a kill at the memory limit.

      - alert: ProfdSamplingStalled
        expr: profd_sampling_stalled == 1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: profd on {{ $labels.instance }} has stopped taking samples.
          description: Save its log and restart it.

      - alert: ProfdReloadFailed
        expr: profd_config_last_reload_successful == 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: profd on {{ $labels.instance }} has refused its new settings.
          description: It runs on the old ones, and may not survive a restart. The log names the mistake.

      - alert: ProfdStoreFailing
        expr: profd_store_unwritten_files > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: profd on {{ $labels.instance }} cannot write to its store.
          description: The disk is full or read-only. The latest profiles wait in memory.

      - alert: ProfdUploadDenied
        expr: |
          increase(profd_uploads_total{result="denied"}[5m]) > 0
          unless ignoring (result) increase(profd_uploads_total{result="delivered"}[5m]) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: The backend turns profd on {{ $labels.instance }} away.
          description: Check the URL, the token and the certificates. The log has the backend's answer.

      - alert: ProfdUploadDelayed
        # Early enough to act within the hour after which Pyroscope refuses a profile.
        expr: profd_backlog_age_seconds > 900 and profd_upload_enabled == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Profiles of {{ $labels.instance }} have waited {{ $value | humanizeDuration }} for upload.
          description: Check the backend and its rate limit. The log has the cause.

      - alert: ProfdUploadRefused
        expr: profd_refused_files > 0
        for: 15m
        labels:
          severity: info
        annotations:
          summary: profd on {{ $labels.instance }} has given up uploading {{ $value }} profiles.
          description: Mend the cause that the log names, then run profd upload --refused.

      - alert: ProfdProfilesDropped
        expr: |
          increase(profd_backlog_expired_total[1h]) > 0 or increase(profd_store_lost_total[1h]) > 0
        labels:
          severity: warning
        annotations:
          summary: profd on {{ $labels.instance }} has dropped profiles that it could not store or upload.
          description: Mend the disk or the upload. To outlast longer outages, raise max-size.

      - alert: ProfdSamplesLost
        expr: |
          sum without (reason) (rate(profd_lost_samples_total[10m]))
          / rate(profd_samples_total[10m]) > 0.01
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: profd on {{ $labels.instance }} loses samples, so its profiles read too low.
          description: See the reason in profd_lost_samples_total. Usually, lower frequency or lift a CPU limit.

      - alert: ProfdSamplesThinned
        # Waits are thinned by design, so only the CPU profile counts.
        expr: |
          sum without (reason) (rate(profd_thinned_samples_total{profile="cpu"}[10m]))
          > rate(profd_samples_total[10m]) / 2
        for: 1h
        labels:
          severity: info
        annotations:
          summary: profd on {{ $labels.instance }} leaves out over a third of its samples.
          description: Totals stay right, but rare stacks are missed. Raise max-cpu or lower frequency.

      - alert: ProfdStacksTruncated
        # On an idle host a few stacks would decide the share.
        expr: |
          sum without (reason) (rate(profd_truncated_samples_total[30m]))
          / (rate(profd_samples_total[30m]) > 1) > 0.1
        for: 1h
        labels:
          severity: info
        annotations:
          summary: '{{ $value | humanizePercentage }} of the stacks on {{ $labels.instance }} are not whole.'
          description: The log names the library or runtime where they end, and the cure.

      - alert: ProfdMemoryHigh
        # The unit and the chart allow 512 MiB.
        expr: |
          sum without (process) (profd_resident_memory_bytes)
          + sum without (profile) (profd_kernel_buffer_bytes) > 400 * 1024 * 1024
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: profd on {{ $labels.instance }} takes {{ $value | humanize1024 }}B of memory.
          description: Use symbols = names rather than full, or raise the memory limit.
