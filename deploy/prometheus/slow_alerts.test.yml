# The alerts that take days, at a coarser step.
rule_files: [alerts.yml]
evaluation_interval: 1h

tests:
  - name: a forgotten freeze
    interval: 1h
    input_series:
      - { series: 'softassay_learning_frozen{instance="a", sensor="s"}', values: 1x30 }
    alert_rule_test:
      - { alertname: SoftassayLearningFrozen, eval_time: 23h, exp_alerts: [] }
      - alertname: SoftassayLearningFrozen
        eval_time: 25h
        exp_alerts:
          - exp_labels: { instance: a, sensor: s, severity: warning }
            exp_annotations:
              summary: "s has not been allowed to learn for a day"

  - name: a drifting bias
    interval: 1h
    input_series:
      - { series: 'softassay_bias{instance="a", sensor="s", output="y", model="live"}', values: 50+0.006x190 }
      - { series: 'softassay_rolling_rmse{instance="a", sensor="s", output="y", model="live"}', values: 0.1x190 }
      - { series: 'softassay_labs_learned{instance="a", sensor="s", output="y", model="live"}', values: 100x190 }
    alert_rule_test:
      - { alertname: SoftassayBiasDrifting, eval_time: 6d, exp_alerts: [] }
      - alertname: SoftassayBiasDrifting
        eval_time: 7d12h
        exp_alerts:
          - exp_labels: { instance: a, sensor: s, output: "y", model: live, severity: warning }
            exp_annotations:
              summary: "In a week, labs have moved s/y by more than its inputs explain. Check the instruments, or retrain"

  - name: a bias that wanders within the error
    interval: 1h
    input_series:
      - { series: 'softassay_bias{instance="a", sensor="s", output="y", model="live"}', values: 50+0.001x190 }
      - { series: 'softassay_rolling_rmse{instance="a", sensor="s", output="y", model="live"}', values: 0.1x190 }
      - { series: 'softassay_labs_learned{instance="a", sensor="s", output="y", model="live"}', values: 100x190 }
    alert_rule_test:
      - { alertname: SoftassayBiasDrifting, eval_time: 7d12h, exp_alerts: [] }
