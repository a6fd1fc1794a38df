# Plan in one job, and carry out that plan and no other in the next. See docs/automation.md.
# The runner needs slipway and jq, and either TEMPORAL_ADDRESS or a SLIPWAY_STATE_DIR that outlives its jobs.
stages: [plan, apply]

variables:
  INPUT: examples/enroll.yaml

plan:
  stage: plan
  script:
    - slipway machine enroll -f "$INPUT" --dry-run --json >plan.json
  artifacts:
    paths: [plan.json]

apply:
  stage: apply
  needs: [plan]
  when: manual
  script:
    - slipway machine enroll -f "$INPUT" --expect-plan "$(jq -r '.plan_hash // ""' plan.json)" --yes
