# A hook, because the API and the workers refuse to start on another version's tables. It runs
# before the chart's other objects exist, so it must refer to none of them.
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "fairhead.metadata" (list . "migration") | nindent 2 }}
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    # One that failed stays, for its log.
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 3
  template:
    {{- include "fairhead.pod" (dict
      "root" . "component" "migration" "values" .Values.migration
      "container" "command: [fairhead, migrate]" "restartPolicy" "Never"
    ) | nindent 4 }}
